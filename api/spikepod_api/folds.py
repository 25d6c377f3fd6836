"""A sweep's folds: the test sets that each of its settings is run on."""

from spikepod.errors import Problem, SpecError
from spikepod.spec import JobSpec
from spikepod.spec.data import MAX_FOLDS, Reading
from spikepod.sweeps.records import Folds
from spikepod_api.inspection import groups_in
from spikepod_engine.data.names import label_text, likeness, naturally
from spikepod_store.accounts.users import User
from spikepod_store.store import Store


def folds_of(store: Store, user: User, asked: int | str, specs: list[JobSpec]) -> Folds:
    """So many equal parts, or the values of a group in the data of these admitted specs."""
    if isinstance(asked, int):
        return Folds(group=None, names=[f"{part}/{asked}" for part in range(1, asked + 1)])
    if len(found := {_values(store, user, asked, spec) for spec in specs}) > 1:
        raise _refusal(f"the settings' data differ in their values of {asked}")
    return Folds(group=asked, names=sorted(found.pop(), key=naturally))


def testing_on(spec: JobSpec, folds: Folds, name: str) -> JobSpec:
    """The spec of one fold's run."""
    keys = {"test": {folds.group: [name]}} if folds.group else {"fold": name}
    return spec.model_copy(update={"data": spec.data.model_copy(update=keys)})


def _values(store: Store, user: User, group: str, spec: JobSpec) -> frozenset[str]:
    """Those that `data.validation` names are no folds."""
    reading = spec.data.model_dump(mode="json", include=set(Reading.model_fields))
    groups = groups_in(store, user, spec.data.source, reading)
    if (values := groups.get(group.casefold())) is None:
        advice = "set data.pattern, or list the files in a manifest with such a column"
        known = f"it has {', '.join(groups)}" if groups else advice
        raise _refusal(f"the data has no '{group}'; {known}")
    if len(values) > MAX_FOLDS or any(len(value) > 200 for value in values):
        raise _refusal(
            f"{group} has too many or too long values: set data.group_by to it, and ask for a "
            "number of folds"
        )
    taken = set()
    if isinstance(held := spec.data.validation, dict) and len(held) == 1:
        [(key, names)] = held.items()
        if key.casefold() == group.casefold():
            taken = {likeness(label_text(name)) for name in names}
    if len(left := frozenset(v for v in values if likeness(v) not in taken)) < 2:
        raise _refusal(f"it takes two values of {group} to test on, and the data has {len(left)}")
    return left


def _refusal(message: str) -> SpecError:
    return SpecError(Problem("folds", message))
