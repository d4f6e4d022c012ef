""".npy files as numpy writes and reads them."""

import harness
import numpy as np
import pytest
from handmade import identity

CUBE = np.arange(24).reshape(2, 3, 4) - 5
ELEMENTS = {
    "i1": "bool",
    "i8": "int8",
    "i11": "int16",
    "ui16": "uint16",
    "i32": "int32",
    "index": "int64",
    "f16": "float16",
    "bf16": "float32",
    "f64": "float64",
}


@pytest.mark.parametrize(("element", "dtype"), ELEMENTS.items())
def test_each_type_comes_back_as_it_went(tmp_path, element, dtype):
    got = harness.run(identity(tmp_path, element, 3), CUBE.astype(dtype)).args[0]
    np.testing.assert_array_equal(got, CUBE.astype(dtype), strict=True)


@pytest.mark.parametrize("shape", [(), (1,), (3, 0)])
def test_small_shapes(tmp_path, shape):
    array = np.full(shape, 2.5, np.float32)
    got = harness.run(identity(tmp_path, "f32", len(shape)), array).args[0]
    np.testing.assert_array_equal(got, array, strict=True)


@pytest.mark.parametrize(
    ("version", "order", "dtype"), [(1, "F", "<f4"), (2, "C", ">f4"), (3, "F", ">f4")]
)
def test_versions_and_orders(tmp_path, version, order, dtype):
    path = tmp_path / "a $b=c 'd'.npy"
    with path.open("wb") as file:
        np.lib.format.write_array(file, np.array(CUBE, dtype, order=order), (version, 0))
    got = harness.run(identity(tmp_path, "f32", 3), f"@{path}").args[0]
    np.testing.assert_array_equal(got, CUBE)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a .npy file"),
        (lambda data: b"PK\3\4" + data, ".npz archive"),
        (lambda data: data[:40], "header is cut short"),
        (lambda data: data[:-1], "95 bytes of elements, but 2x3x4xf32 takes 96"),
        (lambda data: data.replace(b"NUMPY\1", b"NUMPY\4"), "version 4"),
        (lambda data: data.replace(b"<f4", b"<U1"), "dtype '<U1'"),
        (lambda data: data.replace(b"<f4", b"\33f4"), "dtype '?f4'"),
        (lambda data: data.replace(b"False", b"Tr0e "), "fortran_order in its header is damaged"),
        (lambda data: data.replace(b"shape", b"shade"), "no 'shape'"),
        (lambda data: data.replace(b"(2, 3", b"(2; 3"), "shape in its header is damaged"),
        (lambda data: data.replace(b"(2, 3", b"(2,-3"), "a dimension of -3"),
    ],
)
def test_damaged_files_are_named(tmp_path, damage, message):
    path = tmp_path / "damaged.npy"
    np.save(path, CUBE.astype(np.float32))
    path.write_bytes(damage(path.read_bytes()))
    error = harness.lanewise("run", identity(tmp_path, "f32", 3), "--input", path, status=1).stderr
    assert "argument 0" in error and "damaged.npy" in error and message in error
