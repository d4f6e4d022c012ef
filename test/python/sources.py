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


def identity(kind):
    return f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}"


def fill(element):
    return f"""
    func.func @main(%x: {element}, %m: memref<3x{element}>) {{
      linalg.fill ins(%x : {element}) outs(%m : memref<3x{element}>)
      return
    }}"""
