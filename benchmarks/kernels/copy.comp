// The device's bandwidth: each thread copies one vector, next to its neighbour's.
#version 450
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer From { vec4 from[]; };
layout(binding = 1) writeonly buffer To { vec4 to[]; };

void main() { to[gl_GlobalInvocationID.x] = from[gl_GlobalInvocationID.x]; }
