// RUN: lanewise-opt %s --split-input-file --lanewise-import --verify-diagnostics

func.func @main(%x: vector<4xf32>) {
  // expected-error @below {{cannot run 'vector.print': a kernel has no output stream}}
  vector.print %x : vector<4xf32>
  return
}

// -----

// expected-error @below {{elements must be f16, bf16, f32, f64, complex numbers of those, f8E4M3FN, f8E5M2, index or integers of 1 to 64 bits}}
func.func @main(%x: i128) {
  return
}

// -----

func.func @main() {
  // expected-error @below {{this call to 'main' is recursive}}
  func.call @main() : () -> ()
  return
}

// -----

func.func private @elsewhere()
func.func @main() {
  // expected-error @below {{'elsewhere' has no body}}
  func.call @elsewhere() : () -> ()
  return
}

// -----

// expected-error @below {{no path through this region comes to an end}}
func.func @main() {
  cf.br ^next
^next:
  cf.br ^next
}

// -----

func.func @main() -> index {
  // expected-error @below {{only a thread has that}}
  %t = gpu.thread_id x
  return %t : index
}

// -----

func.func @main(%m: memref<4xindex>, %threads: index) {
  %c1 = arith.constant 1 : index
  // expected-error @below {{give 'threads' constant sizes}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%t, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    memref.store %t, %m[%t] : memref<4xindex>
    gpu.terminator
  }
  return
}

// -----

func.func @main(%x: f32) -> f32 {
  // expected-error @below {{a vector this large fits no buffer}}
  %v = vector.broadcast %x : f32 to vector<4294967296x4294967296xf32>
  %y = vector.extract %v[0, 0] : f32 from vector<4294967296x4294967296xf32>
  return %y : f32
}

// -----

// expected-error @below {{choose one with --entry: first, second}}
module {
  func.func @first() { return }
  func.func @second() { return }
}
