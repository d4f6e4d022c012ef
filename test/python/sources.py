"""Programs for the Python module's tests."""

PRODUCT = """
func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %sum = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>)
                       outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %sum : tensor<?x?xf32>
}"""

DOUBLE = """
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = arith.addf %x, %x : tensor<8xf32>
  return %y : tensor<8xf32>
}"""

ACCUMULATE = """
func.func @main(%from: memref<?x?xf32>, %to: memref<?x?xf32>) {
  linalg.add ins(%from, %to : memref<?x?xf32>, memref<?x?xf32>) outs(%to : memref<?x?xf32>)
  return
}"""

# Doubles its argument, whose first element must not be negative.
CHECKED = """
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %first = tensor.extract %x[%c0] : tensor<8xf32>
  %fits = arith.cmpf oge, %first, %zero : f32
  cf.assert %fits, "negative"
  %y = arith.addf %x, %x : tensor<8xf32>
  return %y : tensor<8xf32>
}"""

# `put` stores a scaled row in a cache, and `total` sums that.
STATE = """
ml_program.global private @scale(dense<[1.0, 2.0, 2.0, 3.0]> : tensor<4xf32>) : tensor<4xf32>
ml_program.global private mutable @cache(dense<0.0> : tensor<8x4xf32>) : tensor<8x4xf32>
func.func @put(%row: tensor<4xf32>, %at: index) -> tensor<4xf32> {
  %scale = ml_program.global_load_const @scale : tensor<4xf32>
  %scaled = arith.mulf %row, %scale : tensor<4xf32>
  %old = ml_program.global_load @cache : tensor<8x4xf32>
  %new = tensor.insert_slice %scaled into %old[%at, 0] [1, 4] [1, 1]
    : tensor<4xf32> into tensor<8x4xf32>
  ml_program.global_store @cache = %new : tensor<8x4xf32>
  %was = tensor.extract_slice %old[%at, 0] [1, 4] [1, 1] : tensor<8x4xf32> to tensor<4xf32>
  return %was : tensor<4xf32>
}
func.func @total() -> tensor<f32> {
  %cache = ml_program.global_load @cache : tensor<8x4xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%cache : tensor<8x4xf32>) outs(%zero : tensor<f32>)
    dimensions = [0, 1]
  return %sum : tensor<f32>
}"""


def identity(kind):
    return f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}"


def fill(element):
    return f"""
    func.func @main(%x: {element}, %m: memref<3x{element}>) {{
      linalg.fill ins(%x : {element}) outs(%m : memref<3x{element}>)
      return
    }}"""
