"""Data sets for the tests of ClipLoader. A spawned worker imports this module."""

import random

import cudaipc


class RandomClips:
    """Each sample has a Clip, its label, and what was drawn for it, as text."""

    def __init__(self, paths, length, seed=None):
        self.paths, self.length, self.seed = paths, length, seed

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        rng = None if self.seed is None else random.Random(f"{self.seed} {index}")
        video = cudaipc.Video(self.paths[index % len(self.paths)])
        frames = cudaipc.random_window(len(video), 3, 5, rng=rng)
        crop = cudaipc.random_resized_crop(video.width, video.height, rng=rng)
        flip = index % 5 < 2
        return (
            cudaipc.Clip(video.path, frames, crop=crop, flip=flip),
            index,
            repr((frames, crop, flip)),
        )
