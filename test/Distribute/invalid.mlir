// RUN: lanewise-opt %s --split-input-file --verify-diagnostics

func.func @shape(%x: vector<64xf32>) {
  // expected-error @below {{must be a #lanewise.layout of the shape of each vector}}
  %y = arith.negf %x {lanewise.layout = #lanewise.layout<"128 = 32@1 * 4">} : vector<64xf32>
  return
}

// -----

// expected-error @below {{digits that cover each dimension}}
#short = #lanewise.layout<"128 = 32@1">

// -----

// expected-error @below {{needs bits of the thread's number to itself}}
#twice = #lanewise.layout<"8 = 8@1, 8 = 8@4">

// -----

// expected-error @below {{threads are a power of two}}
#odd = #lanewise.schedule<threads = 48>

// -----

// expected-error @below {{Lanewise has no attribute "lanewise.layuot"}}
func.func @misspelled() attributes {lanewise.layuot} {
  return
}
