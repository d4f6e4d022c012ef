"""The types of scalars. An integer's sign is the builder's to remember, since MLIR's have none."""

from dataclasses import dataclass
from enum import Enum, auto


class Kind(Enum):
    BOOL = auto()
    SIGNED = auto()
    UNSIGNED = auto()
    FLOAT = auto()
    COMPLEX = auto()


@dataclass(frozen=True, eq=False)
class Element:
    name: str
    """As MLIR spells it."""
    kind: Kind
    bits: int
    """Of a complex number, those of one part."""

    def __str__(self) -> str:
        return self.name

    @property
    def is_float(self) -> bool:
        return self.kind is Kind.FLOAT

    @property
    def is_complex(self) -> bool:
        return self.kind is Kind.COMPLEX

    @property
    def is_integral(self) -> bool:
        """Bools count."""
        return not (self.is_float or self.is_complex)

    @property
    def is_signed(self) -> bool:
        return self.kind is Kind.SIGNED

    @property
    def real(self) -> "Element":
        """Itself, or the type of a complex number's parts."""
        return {16: F16, 32: F32, 64: F64}[self.bits] if self.is_complex else self

    @property
    def wide(self) -> "Element":
        """What arithmetic on it runs in: narrow floats compute in f32."""
        if self.is_integral or self.bits >= 32:
            return self
        return C32 if self.is_complex else F32


BOOL = Element("i1", Kind.BOOL, 1)
INDEX = Element("index", Kind.SIGNED, 64)
I8, I16, I32, I64 = (Element(f"i{bits}", Kind.SIGNED, bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (Element(f"i{bits}", Kind.UNSIGNED, bits) for bits in (8, 16, 32, 64))
F16, F32, F64 = (Element(f"f{bits}", Kind.FLOAT, bits) for bits in (16, 32, 64))
BF16 = Element("bf16", Kind.FLOAT, 16)
F8E4M3FN, F8E5M2 = (Element(name, Kind.FLOAT, 8) for name in ("f8E4M3FN", "f8E5M2"))
C16, C32, C64 = (Element(f"complex<f{bits}>", Kind.COMPLEX, bits) for bits in (16, 32, 64))


def signed(bits: int) -> Element:
    return {8: I8, 16: I16, 32: I32, 64: I64}[bits]


def unsigned(bits: int) -> Element:
    return {8: U8, 16: U16, 32: U32, 64: U64}[bits]


def complex_of(part: Element) -> Element:
    return {16: C16, 32: C32, 64: C64}[part.bits]
