"""What is learnt for one split, or for the saved model, and the names of its files."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from motionbeam.classify.labelling import Labeller
from motionbeam.encoding.layout import WHOLE_VIDEO, Channel, channels
from motionbeam.pipelines.job import Job
from motionbeam.schemas.tables import DESCRIPTORS
from motionbeam.steps.extraction import Clip
from motionbeam.steps.vectors import VectorFile
from motionbeam.store.keys import make_key

COMBINED = "combined"


@dataclass(frozen=True)
class Variant:
    """SVMs on some of the vectors' channels."""

    descriptor: str = COMBINED
    has_pyramid: bool = True


@dataclass(frozen=True)
class Fit:
    """With no split number, this is the model."""

    job: Job
    split: int | None
    train: Sequence[Clip]
    test: Sequence[Clip]
    classes: Sequence[str]
    sampled: Sequence[Clip]  # the training videos that codebooks are learnt from
    sampled_rows: int | None = None  # the most that one of them gives, if there is a limit

    @property
    def title(self) -> str:
        return "the model" if self.split is None else f"split {self.split}"

    @cached_property
    def moving(self) -> list[Clip]:
        """The training videos that SVMs learn from."""
        return [clip for clip in self.train if clip.num_trajectories]

    @cached_property
    def labeller(self) -> Labeller:
        def per_class(clips: Iterable[Clip]) -> list[int]:
            counts = Counter(label for clip in clips for label in clip.source.video.labels)
            return [counts[label] for label in self.classes]

        still = (clip for clip in self.train if clip.status == "still")
        return Labeller(self.classes, per_class(self.moving), per_class(still))

    @property
    def num_filled(self) -> int:
        """How many Gaussians are fitted. The others stay empty, so vectors keep their length."""
        encoding = self.job.settings.encoding
        return min(encoding.num_components, encoding.components_per_video * len(self.sampled))

    @cached_property
    def codebooks(self) -> tuple[str, ...]:
        """A file for each descriptor type."""
        settings = self.job.settings
        encoding = settings.encoding.to_dict() | {
            "pyramid": None,
            "sample_videos": self.sampled_rows,
        }
        del encoding["components_per_video"]  # which matters only where it sets a limit
        is_limited = self.num_filled < settings.encoding.num_components
        if settings.encoding.method == "fisher" and is_limited:
            encoding["num_filled"] = self.num_filled
        key = make_key(sorted(clip.key for clip in self.sampled), encoding, settings.seed)
        return tuple(
            self.job.run.path("cache/codebooks", f"{key}-{name}.safetensors")
            for name in DESCRIPTORS
        )

    @cached_property
    def vectors(self) -> dict[str, VectorFile]:
        """Each video_id's vector. The model's are in no split, or table."""
        folder = "cache/vectors" if self.split is None else "vectors"
        return {
            clip.video_id: vector_file(self.job, folder, clip, self.codebooks, self.split, role)
            for role, clips in (("train", self.train), ("test", self.test))
            for clip in clips
        }

    @cached_property
    def variants(self) -> dict[Variant, list[Channel]]:
        """The chosen descriptors together and, for a split, also alone and without the pyramid."""
        settings = self.job.settings
        chosen = [one for one in channels(settings) if one.descriptor in settings.svm.descriptors]
        variants = {Variant(): chosen}
        if self.split is not None:
            for name in settings.svm.descriptors:
                variants[Variant(name)] = [one for one in chosen if one.descriptor == name]
            for variant, own in list(variants.items()):
                plain = [one for one in own if one.grid == WHOLE_VIDEO]
                if 0 < len(plain) < len(own):
                    variants[Variant(variant.descriptor, has_pyramid=False)] = plain
        return variants

    @cached_property
    def svms(self) -> dict[Variant, str]:
        """Each variant's file."""
        vectors = [posixpath.basename(vector.output) for vector in self.vectors.values()]
        labels, svm = [clip.source.video.labels for clip in self.train], self.job.settings.svm
        key = make_key(vectors, labels, self.classes, svm.c, self.has_kernel)
        return {
            variant: self.job.run.path("cache/svms", f"{make_key(key, own)}.safetensors")
            for variant, own in self.variants.items()
        }

    @property
    def has_kernel(self) -> bool:
        """Whether the kernel matrix is small enough to hold."""
        size = len(self.moving) * (len(self.moving) + len(self.test))
        return size <= self.job.settings.svm.max_kernel_videos**2


def vector_file(
    job: Job, folder: str, clip: Clip, codebooks: tuple[str, ...], split: int | None, role: str
) -> VectorFile:
    # A vector of unstored trajectories also carries their summary.
    how = job.settings.encoding.pyramid, job.settings.storage.keep_trajectories
    key = make_key(clip.key, posixpath.basename(codebooks[0]), how, split, role)
    return VectorFile(codebooks, split, role, job.run.path(folder, f"{key}.parquet"))
