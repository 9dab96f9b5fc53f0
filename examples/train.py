"""Trains a small classifier on videos in FOLDER/CLASS/, until it knows those that it held out.

python make_videos.py videos
python train.py videos
torchrun --nproc-per-node 8 train.py videos
"""

import os
import sys
from pathlib import Path

import torch
from torch import distributed, nn
from torch.utils.data import DistributedSampler

import cudaipc
from cudaipc.torch import ClipLoader

FRAMES, STRIDE, SIDE = 4, 2, 32
BATCH, MOST_EPOCHS = 8, 50


class Videos:
    """It runs in the workers, which only choose frames and never see a pixel."""

    def __init__(self, samples: list[tuple[Path, int]]) -> None:
        self.samples = samples

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[cudaipc.Clip, int]:
        path, label = self.samples[index]
        video = cudaipc.Video(path)
        frames = cudaipc.random_window(len(video), FRAMES, STRIDE)
        crop = cudaipc.random_resized_crop(video.width, video.height, scale=(0.5, 1))
        return cudaipc.Clip(path, frames, crop=crop, flip=torch.rand(()) < 0.5), label


def main() -> None:
    rank, ranks = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))  # The loader follows this.
    torch.manual_seed(rank)

    classes = sorted(filter(Path.is_dir, Path(sys.argv[1]).iterdir()))
    samples = [(file, n) for n, folder in enumerate(classes) for file in sorted(folder.iterdir())]
    prepare = cudaipc.Transform(width=SIDE, height=SIDE, mean=0.5, std=0.25)

    def loader_of(some: list[tuple[Path, int]]) -> ClipLoader:
        dataset = Videos(some)
        sampler = DistributedSampler(dataset, ranks, rank)
        return ClipLoader(
            dataset,
            prepare,
            batch_size=BATCH,
            sampler=sampler,
            num_workers=2,
            persistent_workers=True,
        )

    training = loader_of([sample for n, sample in enumerate(samples) if n % 5])
    held_out = loader_of(samples[::5])

    model = nn.Sequential(
        nn.Conv3d(3, 16, (2, 5, 5), stride=(1, 2, 2)),
        nn.ReLU(),
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
        nn.Linear(16, len(classes)),
    ).to(device)
    if ranks > 1:
        distributed.init_process_group("nccl" if device == "cuda" else "gloo")
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

    for epoch in range(MOST_EPOCHS):
        training.sampler.set_epoch(epoch)
        for clips, labels in training:  # (BATCH, FRAMES, 3, SIDE, SIDE), on the device
            loss = nn.functional.cross_entropy(model(clips.transpose(1, 2)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        counts = torch.zeros(2, dtype=torch.int64, device=device)
        with torch.no_grad():
            for clips, labels in held_out:
                counts[0] += (model(clips.transpose(1, 2)).argmax(1) == labels.to(device)).sum()
                counts[1] += len(labels)
        if ranks > 1:
            distributed.all_reduce(counts)
        right, seen = counts.tolist()
        if rank == 0:
            print(f"epoch {epoch}: {right} of {seen} held-out videos are right")
        if right == seen:
            break
    if ranks > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
