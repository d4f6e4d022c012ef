"""Other spellings of programs, which the import stage rewrites."""

import harness
import numpy as np
from numpy.testing import assert_array_equal


def test_sizes_of_a_subview_that_drops_a_middle_dimension():
    source = """
    !any = memref<?x?x?x?xf32, strided<[?, ?, ?, ?], offset: ?>>
    !view = memref<1x?x?xf32, strided<[?, ?, ?], offset: ?>>
    func.func @main(%m: !any, %rows: index, %columns: index) -> (index, index) {
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %v = memref.subview %m[1, 2, 1, 3] [1, %rows, 1, %columns] [1, 1, 1, 1] : !any to !view
      %r = memref.dim %v, %c1 : !view
      %c = memref.dim %v, %c2 : !view
      return %r, %c : index, index
    }"""
    assert harness.run(source, np.zeros((4, 5, 6, 7), np.float32), "2", "3").results == [2, 3]


def test_sparse_and_resource_constants():
    source = """
    func.func @main() -> (vector<2x3xi32>, vector<2xi32>) {
      %a = arith.constant sparse<[[0, 1], [1, 2]], [5, 7]> : vector<2x3xi32>
      %b = arith.constant dense_resource<pair> : vector<2xi32>
      return %a, %b : vector<2x3xi32>, vector<2xi32>
    }
    {-# dialect_resources: { builtin: { pair: "0x040000000300000009000000" } } #-}"""
    a, b = harness.run(source).results
    assert_array_equal(a, [[0, 5, 0], [0, 0, 7]])
    assert_array_equal(b, [3, 9])


def test_a_kernel_with_spirv_attributes_and_asynchronous_copies():
    source = """
    module attributes {gpu.container_module} {
      gpu.module @kernels {
        gpu.func @square(%m: memref<8xf32>) kernel
            attributes {spirv.entry_point_abi = #spirv.entry_point_abi<>} {
          %t = gpu.thread_id x
          %x = memref.load %m[%t] : memref<8xf32>
          %y = arith.mulf %x, %x : f32
          memref.store %y, %m[%t] : memref<8xf32>
          gpu.return
        }
      }
      func.func @main(%host: memref<8xf32>) {
        %c1 = index.constant 1
        %c8 = index.constant 8
        %start = gpu.wait async
        %m, %made = gpu.alloc async [%start] () : memref<8xf32>
        %sent = gpu.memcpy async [%made] %m, %host : memref<8xf32>, memref<8xf32>
        %done = gpu.launch_func async [%sent] @kernels::@square
            blocks in (%c1, %c1, %c1) threads in (%c8, %c1, %c1) args(%m : memref<8xf32>)
        %back = gpu.memcpy async [%done] %host, %m : memref<8xf32>, memref<8xf32>
        gpu.wait [%back]
        return
      }
    }"""
    x = np.arange(8, dtype=np.float32)
    assert_array_equal(harness.run(source, x, flags=["--check"]).args[0], x * x)


def test_a_reduction_over_no_dimension_keeps_its_accumulator():
    source = """
    func.func @main(%a: vector<4x3xf32>, %b: vector<4x3xf32>) -> vector<4x3xf32> {
      %r = vector.multi_reduction <add>, %a, %b [] : vector<4x3xf32> to vector<4x3xf32>
      gpu.barrier
      %s = math.clampf %r to [%a, %b] : vector<4x3xf32>
      return %s : vector<4x3xf32>
    }"""
    a = np.arange(-6, 6, dtype=np.float32).reshape(4, 3)
    b = np.full((4, 3), 7, np.float32)
    out = harness.run(source, a, b, flags=["--check"]).results[0]
    assert_array_equal(out, np.clip(a + b, a, b))


def test_a_transfer_that_changes_its_element_type_is_refused():
    source = """
    func.func @main(%m: memref<8xi32>, %pad: i32) -> vector<4xf32> {
      %c0 = arith.constant 0 : index
      %v = vector.transfer_read %m[%c0], %pad : memref<8xi32>, vector<4xf32>
      return %v : vector<4xf32>
    }"""
    message = harness.refusal(source)
    assert "<stdin>:4:" in message and "vector.bitcast" in message


def test_ops_that_manage_memory():
    source = """
    func.func @main(%x: memref<2x3xf32>, %shape: memref<2xindex>) -> memref<?x?xf32> {
      %any = memref.cast %x : memref<2x3xf32> to memref<*xf32>
      gpu.host_register %any : memref<*xf32>
      %seven = arith.constant 7.0 : f32
      %sevens = gpu.alloc() : memref<2x3xf32, 1>
      gpu.memset %sevens, %seven : memref<2x3xf32, 1>, f32
      %plain = memref.memory_space_cast %sevens : memref<2x3xf32, 1> to memref<2x3xf32>
      %copy = memref.alloc() : memref<2x3xf32>
      memref.copy %x, %copy : memref<2x3xf32> to memref<2x3xf32>
      linalg.add ins(%copy, %plain : memref<2x3xf32>, memref<2x3xf32>) outs(%x : memref<2x3xf32>)
      memref.dealloc %copy : memref<2x3xf32>
      gpu.dealloc %sevens : memref<2x3xf32, 1>
      gpu.host_unregister %any : memref<*xf32>
      %r = memref.reshape %x(%shape) : (memref<2x3xf32>, memref<2xindex>) -> memref<?x?xf32>
      return %r : memref<?x?xf32>
    }"""
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    out = harness.run(source, x, np.array([3, 2]))
    np.testing.assert_array_equal(out.results[0], (x + 7).reshape(3, 2))
