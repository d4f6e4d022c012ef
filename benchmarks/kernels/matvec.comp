// A linear layer of f16 on one token of K elements. Each subgroup sums HIGH rows of the weights.
#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = THREADS) in;
layout(binding = 0) readonly buffer Token { uvec4 token[]; };
layout(binding = 1) readonly buffer Weights { uvec4 weights[]; };
layout(binding = 2) readonly buffer Bias { float16_t bias[]; };
layout(binding = 3) writeonly buffer Result { float16_t result[]; };

const uint WORDS = K / 8;

vec4 low(uvec4 word) { return vec4(unpackHalf2x16(word.x), unpackHalf2x16(word.y)); }
vec4 high(uvec4 word) { return vec4(unpackHalf2x16(word.z), unpackHalf2x16(word.w)); }

void main() {
  uint firstRow = (gl_WorkGroupID.x * (THREADS / LANES) + gl_SubgroupID) * HIGH;
  vec4 sums = vec4(0);
  [[unroll]] for (uint first = 0; first < WORDS; first += LANES) {
    uint word = first + gl_SubgroupInvocationID;
    if (WORDS % LANES != 0 && word >= WORDS) break;
    uvec4 x = token[word];
    [[unroll]] for (uint i = 0; i < HIGH; ++i) {
      uvec4 w = weights[(firstRow + i) * WORDS + word];
      sums[i] += dot(low(w), low(x)) + dot(high(w), high(x));
    }
  }
  [[unroll]] for (uint i = 0; i < HIGH; ++i) {
    float sum = subgroupAdd(sums[i]) + float(bias[firstRow + i]);
    if (gl_SubgroupInvocationID == 0) result[firstRow + i] = float16_t(sum);
  }
}
