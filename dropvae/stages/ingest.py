"""Rechunk and extract, in one pass over each stale snapshot."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice, starmap

from dropvae.cluster.pool import Pool
from dropvae.errors import IncompleteError, InputError
from dropvae.progress import counted, log, progress
from dropvae.sources.discover import find_snapshots
from dropvae.sources.protocol import Reader, Snapshot
from dropvae.sources.spill import SpilledReader, should_spill, spill, spill_parts
from dropvae.stages.backlog import Backlog, Job
from dropvae.stages.block import Target, Written, process_block
from dropvae.stages.footprint import check_disk, footprint
from dropvae.stages.problems import Problem, judge
from dropvae.stages.settings import CellSettings, FieldSettings
from dropvae.store.blocks import Blocks
from dropvae.store.commits import Commits
from dropvae.store.output import Output
from dropvae.store.series import Layout, Series
from dropvae.store.shards import content_digest
from dropvae.store.variables import units_of

FEW = 3  # this many headers are read without a cluster, since there may be nothing else to do


@dataclass(frozen=True)
class _Work:
    """A job whose headers are good."""

    job: Job
    reader: Reader
    carried: tuple[str, ...]

    @property
    def kept(self) -> tuple[str, ...]:
        """The variables of the dense copy, which a shorter ``carry`` does not take away."""
        also = [name for name in self.job.also_keep if name in self.reader.variables]
        return tuple(sorted({*self.carried, *also}))


@dataclass
class Ingest:
    output: Output
    fields: FieldSettings
    cells: CellSettings
    pool: Pool
    problems: list[Problem] = field(default_factory=list)
    _stores: dict[str, tuple[Series, Series]] = field(default_factory=dict)
    _blocks: dict[str, Blocks] = field(default_factory=dict)
    # Taken on with the first good snapshot, because a new grid empties the store.
    _new_layouts: dict[Series, Layout] = field(default_factory=dict)
    _to_drop: dict[str, list[float]] = field(default_factory=dict)

    def run(self, backlogs: Sequence[Backlog]) -> None:
        """Work off the backlogs. Bad snapshots end up in ``problems``."""
        for backlog in backlogs:
            run = backlog.run
            self._stores[run] = self.output.fields(run), self.output.cells(run)
            self._to_drop[run] = backlog.dropped
        jobs = [job for backlog in backlogs for job in backlog.jobs]
        self._pass(backlogs, [(j, j.snapshot) for j in jobs if j.snapshot and not j.from_copy])
        # Dense copies are read in a pass of their own, when no commit can move their shards.
        self._pass_over_copies(backlogs, [job for job in jobs if job.from_copy])
        for backlog in backlogs:
            if not backlog.jobs:
                self._drop(backlog.run)
            if not backlog.error and not self._to_drop[backlog.run]:
                for store in self._stores[backlog.run]:
                    store.relocate(backlog.locations, backlog.sources)

    def _pass_over_copies(self, backlogs: Sequence[Backlog], jobs: list[Job]) -> None:
        """A copy that turns out to be damaged is made again, if its source is still there."""
        copies = {
            (run, snapshot.time_s): snapshot
            for run in {job.run for job in jobs}
            for snapshot in find_snapshots([str(self._stores[run][0].path)])
        }
        self._pass(backlogs, [(job, copies[job.run, job.origin.time_s]) for job in jobs])
        failed = {(problem.run, problem.time_s): problem for problem in self.problems}
        again, why = [], "damaged" if self.fields.dense else ""
        for job in jobs:
            if job.snapshot and (problem := failed.get((job.run, job.origin.time_s))):
                self.problems.remove(problem)
                again.append((replace(job, why_fields=why, from_copy=False), job.snapshot))
        self._pass(backlogs, again)

    def _drop(self, run: str) -> None:
        """Called only once the run's present source has proved usable."""
        times, self._to_drop[run] = self._to_drop[run], []
        if times:
            count = counted(len(times), "snapshot")
            log.info(f"{run}: dropping {count} that the config no longer selects")
            for store in self._stores[run]:
                store.commit([], drop=store.by_time().keys() & times)

    def _fail(self, job: Job, error: InputError) -> None:
        self.problems.append(judge(job, error, self.cells))

    def _pass(self, backlogs: Sequence[Backlog], pairs: list[tuple[Job, Snapshot]]) -> None:
        opened = list(self._open(pairs))
        layouts, works = {}, []
        for backlog in backlogs:
            if mine := [work for work in opened if work.job.run == backlog.run]:
                layouts[backlog.run] = layout = self._choose_layout(backlog, mine)
                works += [work for work in mine if self._fits(work, layout)]
                self._blocks[backlog.run] = layout.blocks
        if not works:
            return
        if self.fields.check_disk:
            check_disk(self.output.root, sum(map(self._new_bytes, works)))
        for backlog in backlogs:
            if mine := [work for work in works if work.job.run == backlog.run]:
                for note in [*backlog.notes, f"reading {counted(len(mine), 'snapshot')}"]:
                    log.info(f"{backlog.run}: {note}")
                backlog.notes.clear()
                self._plan_layouts(layouts[backlog.run], mine)

        label = "+".join(
            ["rechunk"] * any(work.job.why_fields for work in works)
            + ["extract"] * any(work.job.why_cells for work in works)
        )
        total = sum(len(self._blocks[work.job.run]) for work in works)
        self.pool.start()
        with progress(label, total, "blocks") as advance, Commits() as commits:
            direct = [work for work in works if not self._must_spill(work)]
            for done in self._process(label, direct, commits):
                advance(done)
            for work in filter(self._must_spill, works):
                for done in self._process_spilled(label, work, commits):
                    advance(done)

    def _open(self, pairs: list[tuple[Job, Snapshot]]) -> Iterator[_Work]:
        tasks = [(snapshot, self.cells) for _, snapshot in pairs]
        results: Iterable[Reader | InputError]
        few = len(tasks) <= FEW and sum(job.origin.files for job, _ in pairs) <= 1024
        if few or any(snapshot.layout == "xarray" for _, snapshot in pairs):
            results = [open_snapshot(*task) for task in tasks]
        else:
            results = self.pool.map("read-headers", open_snapshot, tasks)
        for (job, _), result in zip(pairs, results, strict=True):
            if isinstance(result, InputError):
                self._fail(job, result)
            else:
                yield _Work(
                    job, result, tuple(n for n in self.cells.asked if n in result.variables)
                )

    def _choose_layout(self, backlog: Backlog, works: list[_Work]) -> Layout:
        """That of the finished snapshots, unless all are replaced; else that of most new ones."""
        readers = [work.reader for work in works]
        voters = readers[:: max(1, len(readers) // 16)]
        usual = max(voters, key=lambda a: sum(_difference(a, b) is None for b in voters))
        replaced = {w.job.origin.time_s for w in works if _difference(w.reader, usual) is None}
        replaced.update(self._to_drop[backlog.run])
        for store in self._stores[backlog.run]:
            if store.records and (
                store.by_time().keys() - replaced or _difference(usual, store.layout) is None
            ):
                return replace(store.layout, units={}, locations=backlog.locations)
        blocks = Blocks.plan(usual.grid, len(usual.bins), usual.tile)
        return Layout(
            usual.grid, usual.bins, blocks, staggered=usual.staggered, locations=backlog.locations
        )

    def _fits(self, work: _Work, layout: Layout) -> bool:
        if difference := _difference(work.reader, layout):
            # Tiles that have yet to be written can make the domain look smaller.
            smaller = work.job.origin.files > 1 and work.reader.grid.size < layout.grid.size
            kind = IncompleteError if smaller else InputError
            self._fail(work.job, kind(f"{work.job.origin.source}: {difference}"))
        return difference is None

    def _new_bytes(self, work: _Work) -> float:
        size = footprint(self._blocks[work.job.run], len(work.reader.bins), len(work.kept))
        new_fields, new_cells = work.job.why_fields == "new", work.job.why_cells == "new"
        return size.dense_bytes * new_fields + size.cloudy_bytes * new_cells

    def _plan_layouts(self, layout: Layout, works: list[_Work]) -> None:
        fields, cells = self._stores[works[0].job.run]
        for store, wanted in (
            (fields, [(w, w.kept) for w in works if w.job.why_fields]),
            (cells, [(w, w.carried) for w in works if w.job.why_cells]),
        ):
            if wanted:
                units = {
                    n: units_of(n, w.reader.variables[n]) for w, names in wanted for n in names
                }
                self._new_layouts[store] = store.adapted(replace(layout, units=units))

    def _must_spill(self, work: _Work) -> bool:
        blocks = self._blocks[work.job.run]
        return should_spill(work.reader, [blocks.slices(block) for block in range(len(blocks))])

    def _process_spilled(self, label: str, work: _Work, commits: Commits) -> Iterator[int]:
        names = work.kept if work.job.why_fields else work.carried
        folder = self._stores[work.job.run][0 if work.job.why_fields else 1].stage()
        try:
            tasks = [(work.reader, part, folder) for part in spill_parts(work.reader, names)]
            here = work.reader.in_memory
            list(starmap(spill, tasks) if here else self.pool.map("decode-chunks", spill, tasks))
        except InputError as error:
            self._fail(work.job, error)
            yield len(self._blocks[work.job.run])
        else:
            spilled = replace(work, reader=SpilledReader(work.reader, names, folder))
            yield from self._process(label, [spilled], commits)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _process(self, label: str, works: list[_Work], commits: Commits) -> Iterator[int]:
        """Run the block tasks and commit whole snapshots. Yields 1 for each block."""
        staged = [(work, self._blocks[work.job.run], *self._targets(work)) for work in works]
        tasks = (
            (work.reader, blocks, block, fields, cells, self.cells.threshold)
            for work, blocks, fields, cells in staged
            for block in range(len(blocks))
        )
        with closing(self.pool.map(label.replace("+", "-"), process_block, tasks)) as results:
            for work, blocks, fields, cells in staged:
                written, errors = [], []
                for result in islice(results, len(blocks)):
                    if isinstance(result, InputError):
                        errors.append(result)
                    else:
                        written.append(result)
                    yield 1
                if errors:
                    self._fail(work.job, errors[0])
                    for target in filter(None, (fields, cells)):
                        shutil.rmtree(target.folder, ignore_errors=True)
                else:
                    self._record(work.job, fields, cells, written, commits)

    def _targets(self, work: _Work) -> tuple[Target | None, Target | None]:
        job, (fields, cells) = work.job, self._stores[work.job.run]

        def target(store: Series, variables: tuple[str, ...]) -> Target:
            return Target(self._new_layouts.get(store) or store.layout, store.stage(), variables)

        return (
            target(fields, work.kept) if job.why_fields else None,
            target(cells, work.carried) if job.why_cells else None,
        )

    def _record(
        self,
        job: Job,
        fields: Target | None,
        cells: Target | None,
        written: list[Written],
        commits: Commits,
    ) -> None:
        def joined(digests: Iterable[str]) -> str:
            return content_digest([f"{digest},".encode() for digest in digests])

        self._drop(job.run)
        for store, target in zip(self._stores[job.run], (fields, cells), strict=True):
            if target and store in self._new_layouts:
                store.prepare(self._new_layouts.pop(store))
        if fields:
            record = replace(
                job.origin,
                digest=joined(w.fields_digest for w in written),
                variables=fields.variables,
                asked=tuple(sorted({*self.cells.asked, *fields.variables})),
            )
            commits.add(self._stores[job.run][0], record, fields.folder)
        if cells:
            record = replace(
                job.origin,
                digest=joined(w.cells_digest for w in written),
                variables=cells.variables,
                asked=self.cells.asked,
                variables_digest=joined(w.carried_digest for w in written),
                threshold=self.cells.threshold,
                counts=tuple(w.cloudy for w in written),
            )
            commits.add(self._stores[job.run][1], record, cells.folder)


def open_snapshot(snapshot: Snapshot, settings: CellSettings) -> Reader | InputError:
    try:
        reader = snapshot.open()
    except InputError as error:
        return error
    if missing := [name for name in settings.carry or () if name not in reader.variables]:
        have = ", ".join(sorted(reader.variables)[:40]) or "none"
        return InputError(
            f"{snapshot.location}: cells.carry names {missing[0]!r}, which is not among its "
            f"variables ({have})"
        )
    return reader


def _difference(reader: Reader, run: Reader | Layout) -> str | None:
    if not reader.grid.matches(run.grid):
        same_text = str(reader.grid) == str(run.grid)
        detail = "its coordinates differ" if same_text else f"{reader.grid}, against {run.grid}"
        return f"the grid changes within the run: {detail}"
    if not reader.bins.matches(run.bins):
        return f"the bin grid changes within the run: {reader.bins}, against {run.bins}"
    return None
