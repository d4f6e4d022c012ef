// A GEMM of M x N x K on tensor cores. A workgroup has DOWN x ACROSS subgroups, each of which sums
// HIGH x WIDE matrices, and a step is DEEP matrices long.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "matrices.glsl"
#include "staging.glsl"
layout(local_size_x = THREADS) in;
layout(binding = 0) readonly buffer A { uvec4 a[]; };
layout(binding = 1) readonly buffer B { uvec4 b[]; };
layout(binding = 2) writeonly buffer C { uvec4 c[]; };

const uint ROWS = DOWN * HIGH * MM, STEP = DEEP * MK;
const uint A_WORDS = STEP / PACKED, B_WORDS = ACROSS * WIDE * MN / PACKED;
const uint A_STRIDE = K / PACKED, B_STRIDE = N / PACKED;
STAGED(uvec4, tileA, fetchA, commitA, a, A_STRIDE, ROWS, A_WORDS)
STAGED(uvec4, tileB, fetchB, commitB, b, B_STRIDE, STEP, B_WORDS)

void main() {
  uint firstRow = gl_WorkGroupID.y * ROWS, firstWord = gl_WorkGroupID.x * B_WORDS;
  uint ownRow = gl_SubgroupID / ACROSS * (HIGH * MM);
  uint ownWord = gl_SubgroupID % ACROSS * (WIDE * MN / PACKED);
  Sum sums[HIGH * WIDE];
  EACH(i, HIGH * WIDE) sums[i] = Sum(0);

  fetchA(firstRow * A_STRIDE);
  fetchB(firstWord);
  [[dont_unroll]] for (uint step = 1; step <= K / STEP; ++step) {
    commitA();
    commitB();
    barrier();
    // The last step fetches its own tiles again, which saves a branch.
    uint next = min(step, K / STEP - 1);
    fetchA(firstRow * A_STRIDE + next * A_WORDS);
    fetchB(firstWord + next * STEP * B_STRIDE);
    EACH(d, DEEP) {
      Right rights[WIDE];
      EACH(j, WIDE) {
        uint at = d * MK * (B_WORDS + 1) + ownWord + j * MN / PACKED;
        coopMatLoad(rights[j], tileB, at, B_WORDS + 1, BY_ROWS);
      }
      EACH(i, HIGH) {
        Left left;
        uint at = (ownRow + i * MM) * (A_WORDS + 1) + d * MK / PACKED;
        coopMatLoad(left, tileA, at, A_WORDS + 1, BY_ROWS);
        EACH(j, WIDE) sums[i * WIDE + j] = coopMatMulAdd(left, rights[j], sums[i * WIDE + j]);
      }
    }
    barrier();
  }

  uint corner = (firstRow + ownRow) * B_STRIDE + firstWord + ownWord;
  EACH(i, HIGH) EACH(j, WIDE) {
    uint at = corner + i * MM * B_STRIDE + j * MN / PACKED;
    coopMatStore(Rounded(sums[i * WIDE + j]), c, at, B_STRIDE, BY_ROWS);
  }
}
