"""What each rank does: epochs of DistributedDataParallel steps, with a checkpoint after each."""

import hashlib
import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from patchspark.core.aspect.checkpoint import Checkpoint, Epoch, moments_of, restore_moments
from patchspark.core.aspect.group import RankGroup, join_group, torch_threads
from patchspark.core.aspect.loader import Shard
from patchspark.core.aspect.networks import build_network
from patchspark.core.aspect.networks.base import ViewBatch
from patchspark.core.aspect.rows import Rows
from patchspark.core.aspect.views import SIDE
from patchspark.errors import PatchsparkError
from patchspark.options.aspect import AspectNetwork, LearningSchedule
from patchspark.storage.location import Location

logger = logging.getLogger(__name__)

_STARTING_IMAGES = 32


@dataclass(frozen=True)
class TrainingJob:
    """All that a rank needs. Calling it trains until `checkpoint` holds the last epoch."""

    network: AspectNetwork
    schedule: LearningSchedule
    ranks: int
    seed: int
    train_rows: Rows
    held_out_rows: Rows
    checkpoint: Location

    def __call__(self, cores: int) -> None:
        with torch_threads(cores), torch.random.fork_rng([]), join_group(self.ranks) as group:
            torch.manual_seed(self.seed)
            trainer = Trainer(self, group, cores)
            while len(trainer.history) < self.schedule.epochs:
                trainer.run_epoch()


class Trainer:
    """An epoch depends only on the checkpoint before it and the seed, so resuming is exact."""

    def __init__(self, job: TrainingJob, group: RankGroup, cores: int) -> None:
        self.job, self.group, self.cores = job, group, cores
        self.shard = self._shard(job.train_rows, job.schedule.batch_size)
        self.history: list[Epoch] = []
        resuming = job.checkpoint.exists()
        self.network = build_network(job.network, blank=resuming)
        self.network.place(group.device)
        self.optimizers = self.network.optimizers()
        if resuming:
            self._resume()
        elif group.rank == 0:
            sample = Shard(job.train_rows, 0, 1, _STARTING_IMAGES)
            self.network.start_from(next(self._batches(sample, epoch=0)))
        group.share_buffers(self.network)
        self.parallel = group.parallel(self.network)

    def run_epoch(self) -> None:
        started = time.perf_counter()
        errors = self._train(len(self.history))
        self.group.share_buffers(self.network)
        images, train_error = self._mean(errors)
        if train_error is None or not math.isfinite(train_error):
            raise PatchsparkError("training diverged: try a lower --learning-rate")
        epoch = Epoch(
            epoch=len(self.history) + 1,
            images=images,
            train_error=train_error,
            held_out_error=self._mean(self._held_out_errors())[1],
            seconds=time.perf_counter() - started,
            weight_digests=self.group.gather(self._digest()),
        )
        self.history.append(epoch)
        if self.group.rank == 0:
            state = Checkpoint(self.network.state_dict(), moments_of(self.optimizers), self.history)
            state.write(self.job.checkpoint)
            self._log(epoch)

    def step(self, batch: ViewBatch | None) -> list[float]:
        """One update, and each picture's error. A rank that has run out of rows passes None."""
        idle = batch is None
        pixels, targets = batch or ViewBatch(torch.zeros(1, 3, SIDE, SIDE), torch.zeros(1))
        pixels, targets = pixels.to(self.group.device), targets.to(self.group.device)
        # One picture has no batch statistics, so batch norms use their running ones.
        self.network.train(len(targets) > 1)
        outputs = self.parallel(pixels)
        # Gradients are averaged over ranks. This weight counts every image the same, however
        # unevenly the ranks share a step.
        weight = 0 if idle else self.group.size * self.shard.steps / len(self.job.train_rows)
        (weight * self.network.losses(outputs, targets).sum()).backward()
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return [] if idle else self.network.errors(outputs.detach(), targets).tolist()

    def _train(self, epoch: int) -> list[float]:
        batches, steps = self._batches(self.shard, epoch + 1), self.shard.steps
        errors = []
        for step in range(steps):
            rate = self.network.learning_rate(self.job.schedule, epoch, step, steps)
            for optimizer in self.optimizers:
                for parameters in optimizer.param_groups:
                    parameters["lr"] = rate * parameters.get("pace", 1)
            errors += self.step(next(batches, None))
        return errors

    @torch.no_grad()
    def _held_out_errors(self) -> list[float]:
        """On the same views after every epoch."""
        self.network.eval()
        shard = self._shard(self.job.held_out_rows, self.job.schedule.batch_size)
        errors = []
        for pixels, targets in self._batches(shard, epoch=0):
            errors += self.network.errors(self.network(pixels), targets).tolist()
        return errors

    def _shard(self, rows: Rows, batch_size: int) -> Shard:
        return Shard(rows, self.group.rank, self.group.size, batch_size)

    def _batches(self, shard: Shard, epoch: int) -> Iterator[ViewBatch]:
        for batch in shard.batches(self.network.training_batch, (self.job.seed, epoch), self.cores):
            yield batch.to(self.group.device)

    def _resume(self) -> None:
        saved = Checkpoint.read(self.job.checkpoint)
        self.network.load_state_dict(saved.weights)
        restore_moments(self.optimizers, saved.moments)
        self.history = saved.history
        if self.group.rank == 0:
            logger.info("Resuming after epoch %d.", len(self.history))

    def _mean(self, errors: list[float]) -> tuple[int, float | None]:
        """The count and the mean over all ranks."""
        counts, sums = zip(*self.group.gather((len(errors), sum(errors))), strict=True)
        return sum(counts), sum(sums) / sum(counts) if any(counts) else None

    def _digest(self) -> str:
        digest = hashlib.sha256()
        for tensor in self.network.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def _log(self, epoch: Epoch) -> None:
        held_out = "" if epoch.held_out_error is None else f", {epoch.held_out_error:.3f} held out"
        logger.info(
            "Epoch %d of %d: error %.3f in training%s (%.0f s)",
            *(epoch.epoch, self.job.schedule.epochs, epoch.train_error, held_out, epoch.seconds),
        )
