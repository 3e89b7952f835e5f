"""Move the champion alias: by comparison, on request, or back. Every move is recorded."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from jcnn import config, layout
from jcnn.config import Settings
from jcnn.errors import JcnnError
from jcnn.project import history
from jcnn.tracking import publish, store
from jcnn.tracking.ledger import LEDGER, Ledger
from jcnn.tracking.receipts import Receipt
from jcnn.tracking.registry import Registry, Version

if TYPE_CHECKING:
    from jcnn.evaluation.promotion import Decision

DECISION, REASON, SHORTFALL = "promotion.decision", "promotion.reason", "promotion.shortfall"


@dataclass
class Service:
    """A project's registry, with the ledger that backs it up."""

    settings: Settings
    home: Path
    registry: Registry
    ledger: Ledger
    champion: Version | None

    def decide(self, challenger: Version) -> str:
        """Promote the workspace's model or keep the champion, once for each run."""
        champion, tags = self.champion, challenger.run.data.tags
        if DECISION not in tags and challenger.key in self.ledger.runs:
            self.registry.tag(challenger, self.ledger.runs[challenger.key])
        if champion is None and self.ledger.champions:
            raise JcnnError(
                "The store has lost the champion, and git and DVC's cache lack its files. Add "
                "the team's remote with `dvc remote add --local --default`, and run "
                "`git fetch --tags` and `dvc fetch --all-tags`. Or choose a champion with "
                f"`jcnn promote {challenger.number}`."
            )
        if DECISION in tags or (champion and challenger.key == champion.key):
            self._note(challenger)
            return self.nothing_new(challenger)
        if objection := self._objection(challenger):
            reason = f"{objection}. `jcnn promote {challenger.number}` overrules that"
        elif champion is None:
            return self.promote(challenger, "there was no champion")
        elif (decision := self._judge(champion)).promote:
            return self.promote(challenger, decision.reason, decision.shortfall)
        else:
            reason = decision.reason
        self._note(challenger, "rejected", reason)
        if champion is None:
            return f"No model is in service. Did not promote {challenger}: {reason}."
        return f"Kept the champion, {champion}, over {challenger}: {reason}."

    def nothing_new(self, latest: Version) -> str:
        state = f"the champion is still {self.champion}" if self.champion else "none is in service"
        if self.champion and latest.key == self.champion.key:
            return f"Nothing new: {state}."
        tags = latest.run.data.tags
        return f"Nothing new: {state}. The latest, {latest}, was {tags[DECISION]}: {tags[REASON]}."

    def check_labels(self) -> None:
        """Raise if the champion contradicts the converted data's labels wholesale."""
        if self.champion is None:
            return
        from jcnn.data.dataset import Dataset

        dataset = Dataset(self.home / layout.DATASET, self.home / layout.CACHE)
        if dataset.data_hash == self.champion.run.data.tags["data_hash"]:
            return
        from jcnn.device import choose_device
        from jcnn.evaluation.delivery import contradiction
        from jcnn.intake.splits import recorded_keys
        from jcnn.tracking.models import download_model

        known = recorded_keys(history.splits_of(self.home, self.champion.key))
        is_new = ~dataset.manifest["key"].isin(known).to_numpy()
        model = download_model(self.registry.uri(self.champion))
        if found := contradiction(
            model, dataset, is_new, choose_device(self.settings.train.device)
        ):
            raise JcnnError(
                f"The champion contradicts the labels wholesale: {found}. Are class names swapped? "
                "Correct the folders or the labels file; the champion stays. If the labels are "
                "right, run `dvc repro`, and then `jcnn promote VERSION`."
            )

    def promote(
        self, version: Version, reason: str, shortfall: dict[str, float] | None = None
    ) -> str:
        self.registry.promote(version)
        self.champion = version
        self.ledger.withdrawn = [one for one in self.ledger.withdrawn if one != version.weights]
        self.registry.tag(version, {SHORTFALL: json.dumps(shortfall or {})})
        self._note(version, "promoted", reason)
        return f"Promoted {version} to champion: {reason}."

    def roll_back(self) -> str:
        versions = {version.key: version for version in self.registry.versions()}
        withdrawn = {key for key, one in versions.items() if one.weights in self.ledger.withdrawn}
        current, earlier = (
            self.champion,
            [k for k in self.ledger.champions[:-1] if k not in withdrawn],
        )
        if not (current and earlier and (previous := versions.get(earlier[-1]))):
            raise JcnnError(
                "There is no earlier champion to return to. `jcnn promote VERSION` takes any "
                "version that `jcnn ui` lists."
            )
        self.registry.promote(previous)
        self.champion, self.ledger.champions = previous, earlier
        if is_other := current.weights != previous.weights:
            self.ledger.withdrawn.append(current.weights)
        self._note(current, "rolled back", "`jcnn rollback` withdrew it")
        caveat = " It has the same weights: to withdraw those, roll back again." * (not is_other)
        return f"Rolled back from {current}. The champion is {previous}.{caveat}"

    def save(self, message: str) -> None:
        self.ledger.server = store.shared_server(self.settings)
        self.ledger.save(self.home)
        history.commit(self.home, [LEDGER.name], message)

    def _objection(self, challenger: Version) -> str | None:
        """Say what keeps a model out of service, whatever a comparison would show."""
        if challenger.weights in self.ledger.withdrawn:
            return "it has the weights of a model that `jcnn rollback` withdrew"
        figures = challenger.run.data.metrics
        if self.champion is None and figures.get("guided.uses_shortcut"):
            return "the audit finds that it uses a shortcut"
        # Its hedged probabilities could outscore a champion that is sure, and fooled by swaps.
        bar = self.champion.run.data.metrics.get("guided.beats_chance") if self.champion else 1
        if figures.get("guided.beats_chance") == 0 and bar != 0:
            return "on the test images it is not surely better than chance"
        return None

    def _judge(self, champion: Version) -> "Decision":
        """Compare the workspace's model with the champion."""
        from jcnn.data.dataset import Dataset
        from jcnn.data.evidence import Evidence
        from jcnn.evaluation.comparison import compare
        from jcnn.evaluation.promotion import Decision, decide
        from jcnn.models.classifier import Classifier
        from jcnn.service.unseen import unseen_rows
        from jcnn.tracking.models import download_model

        evidence = Evidence.load(self.home / layout.MASKS)
        dataset = Dataset(self.home / layout.DATASET, self.home / layout.CACHE, evidence.size)
        rows, seen = unseen_rows(dataset, history.splits_of(self.home, champion.key))
        remark = (
            f"{seen} validation images are set aside, as the champion trained on them or on "
            "their patient or item"
        )
        advice = "`jcnn promote VERSION` puts a model in service without a comparison"
        if not len(rows):
            return Decision(False, f"too little evidence: all {remark}. {advice}")
        comparison = compare(
            download_model(self.registry.uri(champion)),
            Classifier.load(self.home / layout.GUIDED),
            self.settings,
            dataset,
            evidence,
            rows,
        )
        shortfall = json.loads(champion.run.data.tags.get(SHORTFALL, "{}"))
        metrics = champion.run.data.metrics.items()
        figures = {k.removeprefix("guided."): v for k, v in metrics if k.startswith("guided.")}
        decision = decide(comparison, self.settings.promotion.margin, shortfall, figures)
        reason = [decision.reason, remark, *([] if decision.promote else [advice])]
        return replace(decision, reason=". ".join(reason)) if seen else decision

    def _note(self, version: Version, decision: str | None = None, reason: str = "") -> None:
        """Put a decision on its run, and bring the ledger up to the store."""
        if decision:
            self.registry.tag(version, {DECISION: decision, REASON: reason})
        _follow(self.ledger, self.champion)
        self.ledger.runs[version.key] = _decision_tags(version)
        self.save(f"Note run {version.run.info.run_name} as {decision or 'decided'}")


@contextmanager
def open_service(settings: Settings, home: Path) -> Iterator[Service]:
    ledger = Ledger.load(home)
    with publish.open_registry(settings, home) as registry:
        publish.rebuild(registry, home)
        champion = registry.champion()
        _follow(ledger, champion)
        yield Service(settings, home, registry, ledger, champion)


@contextmanager
def exclusive(home: Path) -> Iterator[Settings]:
    """Wait for any other command that may move the champion, and yield the settings."""
    with store.turn(home):
        settings = config.load(home / layout.PARAMS)
        _refuse_fallback(settings, home)
        yield settings


def roll_back(home: Path) -> str:
    with exclusive(home) as settings, open_service(settings, home) as service:
        return service.roll_back()


def promote(home: Path, number: int) -> str:
    with exclusive(home) as settings, open_service(settings, home) as service:
        version = service.registry.version(str(number))
        if (home / layout.GUIDED).exists() and version.key == publish.run_key(settings, home):
            history.record(home, version.key, version.run.info.run_name)
        said = service.promote(version, "`jcnn promote` chose it")
        if history.is_recorded(home, version.key):
            return said
        return f"{said} Its run is not in git, so only the MLflow store has this model."


def _follow(ledger: Ledger, champion: Version | None) -> None:
    """The alias is what is served, so it wins, also when it was moved in MLflow itself."""
    if champion and ledger.champions[-1:] != [champion.key]:
        ledger.champions.append(champion.key)
        ledger.runs[champion.key] = _decision_tags(champion)


def _decision_tags(version: Version) -> dict[str, str]:
    tags = version.run.data.tags
    return {name: tags[name] for name in (DECISION, REASON, SHORTFALL) if name in tags}


def _refuse_fallback(settings: Settings, home: Path) -> None:
    """Stop before any training, and also if only `dvc repro` has used a server so far."""
    server = Ledger.load(home).server
    if not (home / store.DATABASE).exists():
        server = server or Receipt("publish", settings, home).saved.get("server")
    if not store.server_of(settings):
        store.refuse_fallback(server, home)
