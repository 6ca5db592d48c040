from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Literal, TypedDict, final

from typing_extensions import NotRequired, TypeAlias

_Path: TypeAlias = str | PathLike[str]
_Words: TypeAlias = str | Sequence[str]

__version__: str

class Error(Exception):
    path: str | None
    members: list[str]
    section: str | None
    container: int | None
    image: int | None

class _Place:
    @property
    def path(self) -> str: ...
    @property
    def members(self) -> list[str]: ...
    @property
    def section(self) -> str | None: ...
    @property
    def container(self) -> int: ...
    @property
    def image(self) -> int: ...

@final
class Image(_Place):
    def read(self) -> bytes: ...
    @property
    def id(self) -> str | None: ...
    @property
    def target(self) -> str | None: ...
    @property
    def kind(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def stored_size(self) -> int: ...
    @property
    def compression(self) -> str | None: ...
    @property
    def duplicate(self) -> bool: ...
    @property
    def offset(self) -> int | None: ...
    @property
    def version(self) -> str | None: ...

@final
class Kernel(_Place):
    @property
    def target(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def demangled(self) -> str: ...
    @property
    def code_size(self) -> int | None: ...
    @property
    def registers(self) -> int | None: ...
    @property
    def sgprs(self) -> int | None: ...
    @property
    def agprs(self) -> int | None: ...
    @property
    def vgpr_spills(self) -> int | None: ...
    @property
    def sgpr_spills(self) -> int | None: ...
    @property
    def spill_instructions(self) -> int | None: ...
    @property
    def scratch(self) -> int | None: ...
    @property
    def shared(self) -> int | None: ...
    @property
    def args_size(self) -> int | None: ...
    @property
    def max_threads(self) -> int | None: ...
    @property
    def wave_size(self) -> int | None: ...
    @property
    def occupancy(self) -> int | None: ...
    @property
    def limiter(self) -> str | None: ...
    @property
    def scratch_is_lower_bound(self) -> bool: ...
    @property
    def spills(self) -> bool | None: ...

class _File(TypedDict):
    path: str
    members: list[str]

class _Remark(_File):
    message: str

class _Document(TypedDict):
    schema: int
    notes: list[_Remark]
    errors: list[_Remark]

class _Needs(TypedDict):
    rocm: str | None
    driver: int | None

class _Verdict(TypedDict):
    gpu: str
    verdict: str

class _Result(_File, _Verdict):
    reason: str
    missing_kernels: list[str]
    assumed: list[str]
    otherwise: list[_Verdict]
    needs: _Needs

class _Package(_Verdict):
    name: str
    version: str | None
    path: str
    reason: str
    files: list[_File]
    needs: _Needs

class _Gated(_Document):
    passes: bool

class _Checked(_Gated):
    results: list[_Result]
    packages: NotRequired[list[_Package]]
    violations: list[dict[str, object]]

class _Location(_File):
    section: str | None
    container: int | None
    image: int | None

class _Finding(_Location):
    severity: Literal["error", "warning"]
    code: str
    message: str

class _Verified(_Gated):
    findings: list[_Finding]

class _Amount(TypedDict):
    stored_size: int
    size: int

class _SizeRow(_Amount):
    name: str
    count: int | None

class _Duplicate(_Amount):
    name: str
    copies: int

class _Waste(TypedDict):
    debug: _Amount
    duplicates: _Amount
    prelink: _Amount
    copies: int
    hidden: int
    compression_estimate: int

class _Saving(TypedDict):
    option: str
    bytes: int

class _Sized(_Gated):
    total: int
    device: _Amount
    rows: list[_SizeRow]
    duplicates: list[_Duplicate]
    waste: _Waste
    savings: NotRequired[list[_Saving]]
    warnings: list[str]

class _LostTarget(_File):
    target: str

class _DiffKernel(TypedDict):
    target: str
    name: str
    old: _Location | None
    new: _Location | None
    regression: bool
    allowed: bool

class _Change(_DiffKernel):
    old_name: str | None
    code_changed: bool | None
    fields: dict[str, list[int | str | None]]
    limiter: str | None
    code_diff: str | None

class _Compared(_Gated):
    targets_added: list[str]
    targets_removed: list[str]
    lost_in_files: list[_LostTarget]
    added: list[_DiffKernel]
    removed: list[_DiffKernel]
    changed: list[_Change]
    unchanged: int
    length: list[int | None]
    warnings: list[str]

class _Untouched(TypedDict):
    reason: str
    containers: int
    size: int
    files: list[_File]

class _Changed(_File):
    length: list[int]

class _Rewritten(_Document):
    output: str | None
    kept: int
    dropped: int
    length: list[int]
    size_on_disk: list[int]
    untouched: list[_Untouched]
    files: list[_Changed]
    removed: list[_File]
    linked: list[_File]
    could_save: list[_Saving]
    needs: _Needs
    ptx_dropped: list[str]
    warnings: list[str]

def images(path: _Path, target: _Words | None = None) -> Iterator[Image]: ...
def kernels(
    path: _Path, target: _Words | None = None, name: str | None = None
) -> Iterator[Kernel]: ...
def check(
    path: _Path,
    gpu: _Words,
    *,
    by: Literal["file", "package"] = "file",
    rocm: str | None = None,
    driver: int | str | None = None,
) -> _Checked: ...
def verify(
    path: _Path,
    *,
    strict: bool = False,
    target: _Words | None = None,
    exclude: _Words | None = None,
    rocm: str | None = None,
    driver: int | str | None = None,
) -> _Verified: ...
def size(
    path: _Path,
    *,
    by: Literal["target", "kernel", "template", "section", "category", "file"] = "target",
    name: str | None = None,
    top: int | None = None,
    max: int | str | None = None,
    target: _Words | None = None,
    exclude: _Words | None = None,
    gpu: _Words | None = None,
    rocm: str | None = None,
    driver: int | str | None = None,
) -> _Sized: ...
def diff(
    old: _Path,
    new: _Path,
    *,
    exit_code: bool = False,
    fail_on_regression: bool = False,
    max_growth: int | str | None = None,
    name: _Words | None = None,
    allow: _Words | None = None,
    target: _Words | None = None,
    exclude: _Words | None = None,
    gpu: _Words | None = None,
    rocm: str | None = None,
    driver: int | str | None = None,
) -> _Compared: ...
def shrink(
    path: _Path,
    out: _Path | None,
    *,
    level: int | None = None,
    rocm: str | None = None,
    driver: int | str | None = None,
    drop: _Words | None = None,
    remove: _Words | None = None,
    link_duplicates: bool = False,
    exclude: _Words | None = None,
) -> _Rewritten: ...
def prune(
    path: _Path,
    out: _Path | None,
    keep: _Words,
    *,
    compress: bool = False,
    level: int | None = None,
    rocm: str | None = None,
    driver: int | str | None = None,
    drop: _Words | None = None,
    remove: _Words | None = None,
    link_duplicates: bool = False,
    exclude: _Words | None = None,
) -> _Rewritten: ...
