videos = [("clip.mp4", label) for label in range(16)]
steps = []


def train_step(clips, labels):
    steps.append((clips.shape, sorted(labels.tolist())))


# SNIPPET

assert steps == [((16, 8, 3, 224, 224), list(range(16)))]
