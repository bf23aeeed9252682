"""What is done, stale, waiting or failed, and why. Asking changes nothing and takes no lock."""

import html
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

from dropvae.cluster.chain import job_status
from dropvae.config import STAGES, Config
from dropvae.errors import InputError
from dropvae.progress import counted
from dropvae.stages.backlog import Backlog
from dropvae.stages.encode import stale_latents
from dropvae.stages.ingest import open_snapshot
from dropvae.stages.problems import Problem, attempt, judge, load_problems
from dropvae.stages.render_record import why_render
from dropvae.stages.train import Training
from dropvae.store.claim import holder
from dropvae.store.output import Output


@dataclass
class StageStatus:
    stale: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)

    @property
    def state(self) -> str:
        return next(
            (state for state in ("stale", "failed", "waiting") if vars(self)[state]), "done"
        )

    @property
    def reasons(self) -> list[str]:
        return [*self.stale, *(f"failed: {why}" for why in self.failed), *self.waiting]


@dataclass(frozen=True)
class Status:
    output: str
    stages: dict[str, StageStatus]
    runs: dict[str, dict[str, int]]
    holder: str
    jobs: list[dict[str, str]]  # the latest chain of Slurm jobs

    @property
    def stale(self) -> list[str]:
        """The stages that a run would work on."""
        return [name for name, stage in self.stages.items() if stage.stale]

    def as_dict(self) -> dict[str, Any]:
        stages = {n: {"state": s.state, "reasons": s.reasons} for n, s in self.stages.items()}
        behind = any(stage.stale or stage.failed for stage in self.stages.values())
        return asdict(self) | {"stages": stages, "up_to_date": not behind}

    def __repr__(self) -> str:
        lines = [self.output + (f", held by {self.holder}" if self.holder else "")]
        lines += [f"  {name}: {_describe(counts)}" for name, counts in self.runs.items()]
        for name, stage in self.stages.items():
            reasons = ("\n" + " " * 18).join(stage.reasons)
            lines.append(f"{name:<9}{stage.state:<9}{reasons}".rstrip())
        lines += [f"job {j['id']} ({j['step']}) {j['state']}: {_about(j)}" for j in self.jobs]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        rows = [(name, "", _describe(counts)) for name, counts in self.runs.items()]
        rows += [(name, s.state, "; ".join(s.reasons)) for name, s in self.stages.items()]
        rows += [(f"job {j['id']} ({j['step']})", j["state"], _about(j)) for j in self.jobs]
        cell = '<td style="text-align: left">{}</td>'
        body = "".join(
            f"<tr>{''.join(cell.format(html.escape(text)) for text in row)}</tr>" for row in rows
        )
        return (
            f"<table><caption>dropvae study in {html.escape(self.output)}</caption>{body}</table>"
        )


def find_status(config: Config, backlogs: Sequence[Backlog], training: Training) -> Status:
    output = Output(config.output)
    stages = {name: StageStatus() for name in STAGES}
    earlier = load_problems(output)
    runs = {}
    for backlog in backlogs:
        _add_backlog(stages, backlog, config, earlier)
        for name, store in zip(
            ("rechunk", "extract", "encode"), output.stores(backlog.run), strict=True
        ):
            if store.interrupted:
                stages[name].stale.append(f"{backlog.run}: a commit is unfinished")
        snapshots = training.study[backlog.run]
        runs[backlog.run] = {
            "snapshots": len(snapshots),
            "purged": backlog.purged,
            "cloudy_cells": sum(s.record.cloudy_cells for s in snapshots),
        }

    if why := training.why_replace() or training.misfit_unpinned():
        stages["train"].stale.append(why)
    elif unchecked := training.unchecked():
        stages["train"].stale.append(
            f"the model has yet to be tried on {counted(len(unchecked), 'snapshot')}"
        )
    for run, snapshots in training.study.items() if training.model else ():
        assert training.model
        missing, orphans = stale_latents(output.latents(run), snapshots, training.model)
        if count := len(missing) + len(orphans):
            stages["encode"].stale.append(f"{run}: {counted(count, 'snapshot')}")
    if why := why_render(output, list(config.runs), config.render):
        stages["render"].stale.append(why)
    for before, name in pairwise(STAGES[1:]):
        if stages[before].stale and not stages[name].stale:
            stages[name].stale.append(f"to be checked after {before}")
    return Status(str(config.output), stages, runs, holder(config.output), job_status(output.root))


def _add_backlog(
    stages: dict[str, StageStatus], backlog: Backlog, config: Config, earlier: list[Problem]
) -> None:
    known = {problem.attempt: problem for problem in earlier}
    reasons: Counter[tuple[str, str]] = Counter()
    for job in backlog.jobs:
        problem = known.get(attempt(job, config.cells))
        if job.snapshot and not job.from_copy and (job.newest or (problem and problem.waiting)):
            result = open_snapshot(job.snapshot, config.cells)
            problem = (
                judge(job, result, config.cells) if isinstance(result, InputError) else problem
            )
        for name, why in (("rechunk", job.why_fields), ("extract", job.why_cells)):
            if why and problem:
                stage = stages[name]
                (stage.waiting if problem.waiting else stage.failed).append(str(problem))
            elif why:
                reasons[name, why] += 1
    if backlog.dropped:
        reasons["extract", "no longer selected"] = len(backlog.dropped)
    for (name, why), count in reasons.items():
        stages[name].stale.append(f"{backlog.run}: {counted(count, 'snapshot')}: {why}")
    if why := backlog.error or backlog.refusal:
        stages["extract"].failed.append(f"{backlog.run}: {why}")


def _about(job: dict[str, str]) -> str:
    return "; ".join(filter(None, [job["detail"], f"log {job['log']}"]))


def _describe(counts: dict[str, int]) -> str:
    purged = f" ({counts['purged']} purged at the source)" if counts["purged"] else ""
    cells = counted(counts["cloudy_cells"], "cloudy cell")
    return f"{counted(counts['snapshots'], 'snapshot')} extracted{purged}, {cells}"
