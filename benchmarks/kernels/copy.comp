// The device's bandwidth: each thread copies WORDS vectors, each next to its neighbour's.
#version 450
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = THREADS) in;
layout(binding = 0) readonly buffer From { vec4 from[]; };
layout(binding = 1) writeonly buffer To { vec4 to[]; };

void main() {
  [[unroll]] for (uint i = 0; i < WORDS; ++i) {
    uint at = (gl_WorkGroupID.x * WORDS + i) * THREADS + gl_LocalInvocationID.x;
    to[at] = from[at];
  }
}
