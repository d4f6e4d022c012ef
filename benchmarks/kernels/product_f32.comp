// A GEMM of M x N x K by multiply-adds. The threads stand 16 abreast, and each sums HIGH x WIDE
// vectors of four. A step is DEEP vectors long.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "staging.glsl"
layout(local_size_x = THREADS) in;
layout(binding = 0) readonly buffer A { vec4 a[]; };
layout(binding = 1) readonly buffer B { vec4 b[]; };
layout(binding = 2) writeonly buffer C { vec4 c[]; };

const uint ACROSS = 16, DOWN = THREADS / ACROSS;
const uint ROWS = DOWN * HIGH, STEP = 4 * DEEP, B_WORDS = ACROSS * WIDE;
const uint A_STRIDE = K / 4, B_STRIDE = N / 4;
STAGED(vec4, tileA, fetchA, commitA, a, A_STRIDE, ROWS, DEEP)
STAGED(vec4, tileB, fetchB, commitB, b, B_STRIDE, STEP, B_WORDS)

void main() {
  uint firstRow = gl_WorkGroupID.y * ROWS, firstWord = gl_WorkGroupID.x * B_WORDS;
  // 32 neighbours cover 4 rows and 8 words, so that no load needs over 128 bytes of shared memory.
  uint thread = gl_LocalInvocationIndex;
  uint ownRow = (thread >> 3 & 3) | (thread >> 6 << 2), ownWord = (thread & 7) | (thread >> 2 & 8);
  vec4 sums[HIGH * WIDE];
  EACH(i, HIGH * WIDE) sums[i] = vec4(0);

  fetchA(firstRow * A_STRIDE);
  fetchB(firstWord);
  [[dont_unroll]] for (uint step = 1; step <= K / STEP; ++step) {
    commitA();
    commitB();
    barrier();
    uint next = min(step, K / STEP - 1);
    fetchA(firstRow * A_STRIDE + next * DEEP);
    fetchB(firstWord + next * STEP * B_STRIDE);
    EACH(d, DEEP) {
      vec4 lefts[HIGH];
      EACH(i, HIGH) lefts[i] = tileA[(ownRow + i * DOWN) * (DEEP + 1) + d];
      EACH(e, 4) EACH(j, WIDE) {
        vec4 right = tileB[(4 * d + e) * (B_WORDS + 1) + ownWord + j * ACROSS];
        EACH(i, HIGH) sums[i * WIDE + j] += lefts[i][e] * right;
      }
    }
    barrier();
  }

  uint corner = (firstRow + ownRow) * B_STRIDE + firstWord + ownWord;
  EACH(i, HIGH) EACH(j, WIDE) c[corner + i * DOWN * B_STRIDE + j * ACROSS] = sums[i * WIDE + j];
}
