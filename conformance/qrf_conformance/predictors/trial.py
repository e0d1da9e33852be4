"""Put the rows to an engine, and say what came of each stage."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qrf_conformance.auditing.bundle import Ensemble
from qrf_conformance.auditing.report import ROWS_SHOWN, Stage
from qrf_conformance.core.arrays import Flags, Floats, Indices, reals
from qrf_conformance.core.progress import Progress
from qrf_conformance.core.trees import descend
from qrf_conformance.predictors.diagnosis import Answered, diagnose, spread
from qrf_conformance.predictors.engine import Engine, NoAnswer
from qrf_conformance.predictors.model import ENTRIES
from qrf_conformance.predictors.rows import LEAVES, MISSING, OWN, STAGES, UNSEEN, Rows

BATCHES = "batch sizes"
NAMES = (*STAGES, BATCHES)
# Either side of vector widths, blocks, and what 8 and 16 bits can count.
SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 127, 129, 256, 257, 1025, 4099)
LARGEST_BATCH = 66_000
MOST_WORK = 10_000_000_000  # rows × trees; of more, only a share is asked
PATIENCE = 2.0  # seconds before progress is shown


class Trial:
    """`answer` gives the engine's answers for a table and its rows' numbers."""

    def __init__(
        self,
        ensemble: Ensemble,
        rows: Rows,
        answer: Callable[[Floats, Indices], Floats],
        engine: Engine | None = None,
    ) -> None:
        self.ensemble, self.rows, self.stage = ensemble, rows, rows.stage.copy()
        self.refusals: dict[int, NoAnswer] = {}
        self.reached = np.zeros(len(rows.nodes.left), bool)
        right, wrong = np.zeros((2, len(rows)), bool)
        self.told = Answered(rows.model, rows, np.zeros(len(rows)), right, wrong, engine)

        self.share = -(-len(rows) * rows.model.used // MOST_WORK)
        asked = (rows.node < 0) | (rows.nodes.parent[rows.node] % self.share == 0)
        own = self.stage == OWN
        batches = rows.model.batches(np.flatnonzero(asked & ~own), ensemble.n_features)
        with Progress(len(batches), PATIENCE) as progress:
            for batch in batches:
                progress.show("asking the engine")
                self._ask(batch, answer, first=batch is batches[0])
        self.own_errors = np.zeros(len(rows.own))
        if own.any():
            self._ask(np.flatnonzero(own), answer)
            self._compare_unrounded(np.flatnonzero(own))

    def _compare_unrounded(self, numbers: Indices) -> None:
        """A float32 engine got the caller's rows rounded, but the caller cares for them unrounded.

        A row is wrong only if it is so both ways. `own_errors` is what the caller would see.
        """
        told, own = self.told, self.rows.own
        rounded = self.rows.domain.dtype != "float64"  # else a right row is right both ways
        again = np.flatnonzero((told.wrong | (told.right & rounded))[numbers])
        for part in told.model.batches(again, own.shape[1]):
            X, answers = own[part], told.answers[numbers[part]]
            differs = told.model.wrong(X, answers)
            told.wrong[numbers[part]] &= differs
            errors = np.abs(answers[differs] - told.model.predict(X[differs]))
            self.own_errors[part[differs]] = errors

    def _ask(
        self, batch: Indices, answer: Callable[[Floats, Indices], Floats], first: bool = False
    ) -> None:
        rows, told, X = self.rows, self.told, self.rows[batch]
        self.stage[batch[np.isnan(X).any(axis=1) & (self.stage[batch] != OWN)]] = MISSING
        stage = self.stage[batch]
        for each in sorted(set(stage.tolist()) - self.refusals.keys()):
            try:
                told.answers[batch[stage == each]] = answer(X[stage == each], batch[stage == each])
            except NoAnswer as refusal:
                self.refusals[each] = refusal
        answered = ~np.isin(stage, list(self.refusals))
        X, batch = X[answered], batch[answered]
        if first:
            sample = spread(self.stage[batch] != MISSING, 1000)
            model = told.model.for_engine(X[sample], told.answers[batch[sample]])
            told = self.told = told._replace(model=model)
        for part in told.model.batches(np.arange(len(X)), X.shape[1]):
            told.wrong[batch[part]] = told.model.wrong(X[part], told.answers[batch[part]])
        told.right[batch] = ~told.wrong[batch]
        # What was reached is counted from where the rows went, not from where they were aimed.
        aimed, nodes, routing = (
            np.flatnonzero(rows.node[batch] >= 0),
            rows.nodes,
            told.model.routing,
        )
        roots = nodes.roots[nodes.tree[rows.node[batch[aimed]]]]
        self.reached[descend(nodes, told.model.seen(X), roots, aimed, routing)] = True
        self.reached[nodes.roots[: told.model.used]] |= bool(len(X))

    def stages(self) -> list[Stage]:
        """The first stage with a wrong answer also gives a row, a place and a cause."""
        nodes, told = self.rows.nodes, self.told
        for cuts in reversed(nodes.branches):
            self.reached[cuts] |= self.reached[nodes.left[cuts]] | self.reached[nodes.right[cuts]]
        present = [at for at in range(len(STAGES)) if (self.stage == at).any()]
        stages = [self._stage(at) for at in present]
        if told.wrong.any():
            first = present.index(self.stage[told.wrong].min())
            stages[first] = self._diagnosed(stages[first], self.stage == present[first])
        return stages + ([self._batch_sizes(told.engine)] if told.engine else [])

    @property
    def _clause(self) -> str:
        return "BST-staged" if self.ensemble.kind == "booster" else "BAG-mean"

    def _stage(self, at: int) -> Stage:
        name, told, own = STAGES[at], self.told, self.stage == at
        wrong = np.flatnonzero(told.wrong & own)
        asked = (own & (told.right | told.wrong | (at == OWN))).sum()
        if wrong.size:
            detail, shown = f"{wrong.size:,} of {asked:,} rows differ", []
            if at == OWN:
                shown = (wrong - own.argmax()).tolist()
                error = self.own_errors[shown]
                detail += f", by {error.mean():.3g} on average and {error.max():.3g} at most"
            return Stage(name, "failed", detail, self._clause, rows=shown[:ROWS_SHOWN])
        if refusal := self.refusals.get(at):
            holes, row = np.isnan(refusal.rows).any(), self._shown(refusal.rows[0])
            if refusal.malformed or not (holes or at in (UNSEEN, OWN)):
                return Stage(name, "failed", f"predict {refusal}", self._clause, query=row)
            advice = "; if it will never be given NaN, say missing=False" if holes else ""
            return Stage(name, "not checked", f"predict {refusal}{advice}")
        detail = f"{asked:,} rows agree"
        if at == OWN and self.own_errors.any():
            detail += (
                " once rounded to float32, but that rounding changes the model's answer for "
                f"{np.count_nonzero(self.own_errors):,}, by {self.own_errors.max():.3g} at most"
            )
        if at == LEAVES:
            leaf, reachable = self.rows.nodes.left < 0, self.rows.reachable
            counts = [
                f"{(self.reached & kind).sum():,} of {(reachable & kind).sum():,} reachable {noun}"
                for noun, kind in (("leaves", leaf), ("cuts", ~leaf))
            ]
            detail = f"reached {' and '.join(counts)}"
            if self.share > 1:
                detail += f": rows × trees is over {MOST_WORK:,}, so only some were asked"
            if self.share > 1 or (reachable & ~self.reached).any():
                return Stage(name, "not checked", detail)
        return Stage(name, "passed", detail)

    def _diagnosed(self, stage: Stage, own: Flags) -> Stage:
        told, nodes = self.told, self.rows.nodes
        sample = spread(told.wrong & own)
        first = sample[np.argmin([len(str(row.tolist())) for row in self.rows[sample]])]
        found = diagnose(told, int(first), self.ensemble.columns)
        detail, place = f"{stage.detail}. {found.cause}", {}
        if found.node is not None:
            place = nodes.place(found.node)
            if (feature := int(nodes.feature[found.node])) >= 0 and found.routing:
                place["feature"] = feature
                if not nodes.by_category[found.node]:
                    detail += f" (the cut shown is at {nodes.threshold[found.node]})"
        return replace(
            stage,
            detail=detail,
            clause="CART-routing" if found.routing else stage.clause,
            query=self._shown(found.row),
            expected=float(told.model.predict(found.row[None])[0]),
            actual=float(found.answer),
            **place,  # type: ignore[arg-type]
        )

    def _shown(self, row: Floats) -> list[object]:
        labels = self.rows.domain.labels
        return [
            labels[at][int(x)] if at in labels and x == x else x
            for at, x in enumerate(row.tolist())
        ]

    def _batch_sizes(self, engine: Engine) -> Stage:
        """Rows that it got right, over and over in batches of many sizes."""
        sample, model = spread(self.told.right, 251), replace(self.told.model, wide=False)
        if not sample.size:
            return Stage(BATCHES, "not checked", "there is no right answer to ask for again")
        X, known = self.rows[sample], self.told.answers[sample]
        sizes = [*SIZES, max(SIZES[-1], min(LARGEST_BATCH, ENTRIES // X.shape[1]))]
        for size in sizes:
            if refusal := engine.refused_batch:
                break
            rows = np.arange(size, 2 * size) % len(X)
            try:
                answers = engine.ask(X[rows])
            except NoAnswer as error:
                return Stage(BATCHES, "failed", f"predict {error}", self._clause)
            for part in model.batches(np.flatnonzero(answers != known[rows]), X.shape[1]):
                for at in part[model.wrong(X[rows[part]], answers[part])][:1].tolist():
                    detail = f"in a batch of {size:,}, row {at} is wrong, though right in another"
                    row = X[rows[at]]
                    stage = Stage(BATCHES, "failed", detail, self._clause, query=self._shown(row))
                    expected = float(reals(model.predict(row[None]))[0])
                    return replace(stage, expected=expected, actual=float(answers[at]))
        if refusal := engine.refused_batch:
            detail = f"for a batch of {len(refusal.rows):,}, predict {refusal}"
            if refusal.malformed:
                return Stage(BATCHES, "failed", detail, self._clause)
            return Stage(BATCHES, "not checked", detail)
        return Stage(BATCHES, "passed", f"from 1 to {sizes[-1]:,} rows")
