// The device's arithmetic: each thread takes its vector through 3 chains of 4,096 multiply-adds.
// Twelve independent sums hide the latency, and still fit a CPU's sixteen registers.
// A compiler may put each chain's steps together, so few are unrolled.
#version 450
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = THREADS) in;
layout(binding = 0) readonly buffer From { vec4 from[]; };
layout(binding = 1) writeonly buffer To { vec4 to[]; };

void main() {
  vec4 x = from[gl_GlobalInvocationID.x];
  vec4 a = x, b = x + 1, c = x + 2;
  for (int step = 0; step < 512; ++step) {
    [[unroll]] for (int i = 0; i < 8; ++i) {
      a = a * x.x + x.y;
      b = b * x.x + x.y;
      c = c * x.x + x.y;
    }
  }
  to[gl_GlobalInvocationID.x] = a + b + c;
}
