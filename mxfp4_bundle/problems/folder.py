"""The problem in a GPU MODE problem folder, as its task.yml describes it."""

import contextlib
import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from mxfp4_bundle.base.document import Node, parse_document, unknown
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import read_text, readable_file
from mxfp4_bundle.problems.problem import Case, Entry, Problem, Site
from mxfp4_bundle.problems.size import Size, Value, parse_pairs, parse_value

if TYPE_CHECKING:
    from mxfp4_bundle.problems.trial import Trial

_REFERENCE, _SUBMISSION = "reference.py", "@SUBMISSION@"


@dataclass
class Folder(Problem):
    board: str
    files: dict[str, Path]  # by the name that each has beside the submission
    listed: dict[str, list[Case]]
    shares_its_reference = True

    @classmethod
    def read(cls, folder: Path, reference: Path | None = None) -> Self:
        """Reads a problem folder. `reference` takes the place of its reference.py."""
        path = folder if folder.is_file() else folder / "task.yml"
        if not path.exists():
            raise InputError(f"{folder} is not a problem folder: it has no task.yml")
        root = parse_document(read_text(path), str(path))
        fields = {k.scalar: v for k, v in root.pairs("task.yml") if v.kind != "nothing"}
        if "files" not in fields:
            raise root.error("task.yml needs a value for `files`")
        files = dict(filter(None, (_file(each, path) for each in fields["files"].items("`files`"))))
        if reference:
            files[_REFERENCE] = readable_file(reference)
        if _REFERENCE not in files:
            raise fields["files"].error(f"`files` does not name a {_REFERENCE}")
        listed: dict[str, list[Case]] = {
            key: list(dict.fromkeys(map(_case, fields[key].items(f"`{key}`"))))
            for key in ("tests", "benchmarks")
            if key in fields
        }
        if not any(listed.values()):
            raise root.error("task.yml lists no `tests` and no `benchmarks`")
        return cls(_board_of(path.resolve().parent), files, listed)

    def board_of(self, case: Case) -> str:
        return self.board

    @property
    def tests(self) -> list[Case]:
        return self.listed.get("tests") or self.benchmarks

    @property
    def benchmarks(self) -> list[Case]:
        return self.listed.get("benchmarks") or self.tests

    def cases(self, named: Iterable[str | Mapping[str, Value]]) -> list[Case]:
        """The named cases. A key that is left out has its value in the first test."""
        known = {key: None for case in self.tests + self.benchmarks for key in _values(case)}
        cases = []
        for each in named:
            given = parse_pairs(each) if isinstance(each, str) else dict(each)
            if strange := [key for key in given if key not in known]:
                raise InputError(f"--case: {unknown('key', strange[0], known)}")
            values = _values(self.tests[0]) | given
            if type(seed := values.pop("seed")) is not int:
                raise InputError(f"--case: the seed must be a whole number, not {seed!r}")
            cases.append(Case(Size(values), seed))
        if not cases:
            raise InputError("no cases were given")
        return list(dict.fromkeys(cases))

    def prepare(self, site: Site) -> None:
        for name, source in self.files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, name)
        sys.path.insert(0, str(Path.cwd()))

    def reference_entry(self, site: Site) -> Entry:
        from mxfp4_bundle.problems.folder_trial import reference_function

        return reference_function("ref_kernel", site)

    def trial(self, case: Case, site: Site) -> "Trial":
        from mxfp4_bundle.problems.folder_trial import FolderTrial

        return FolderTrial(case.shape.values, case.seed, site)


def _file(node: Node, task: Path) -> tuple[str, Path] | None:
    fields = {key.scalar: value for key, value in node.pairs("a file")}
    if not fields.keys() >= {"name", "source"}:
        raise node.error("a file needs a `name` and a `source`")
    name, source = (fields[key].text(f"`{key}`") for key in ("name", "source"))
    if source == _SUBMISSION:
        return None
    if Path(name).is_absolute() or ".." in Path(name).parts or not Path(name).name:
        raise node.error(f"the name {name[:60]!r} does not lie beside the submission")
    if not (task.parent / source).is_file():
        raise node.error(f"there is no file {source[:200]}")
    return name, (task.parent / source).resolve()


def _case(node: Node) -> Case:
    if node.kind != "mapping":
        raise node.error("a case must be `key: value` pairs")
    # Not by `pairs`, since `n` and `N` may be two keys.
    nodes = {
        k.text("a key"): v for k, v in zip(node.children[::2], node.children[1::2], strict=True)
    }
    seed = nodes.pop("seed").integer("the seed") if "seed" in nodes else 0
    return Case(Size({k: parse_value(v.text(f"`{k}`")) for k, v in nodes.items()}), seed)


def _values(case: Case) -> dict[str, Value]:
    return case.shape.values | {"seed": case.seed}


def _board_of(folder: Path) -> str:
    """Its name in a competition's file above the folder, or else the folder's own."""
    for listing in sorted(folder.parent.parent.glob("*.yaml")):
        with contextlib.suppress(InputError, KeyError):
            root = parse_document(read_text(listing), str(listing))
            for problem in _fields(root)["problems"].items("`problems`"):
                if (listing.parent / _fields(problem)["directory"].scalar).resolve() == folder:
                    return _fields(problem)["name"].scalar
    return folder.name


def _fields(node: Node) -> dict[str, Node]:
    return {key.scalar: value for key, value in node.pairs("a competition")}
