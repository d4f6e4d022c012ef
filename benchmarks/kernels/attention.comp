// Flash attention over TOKENS x DEPTH for each head, CAUSAL or not, on matrices with MN == MK.
// A subgroup takes HIGH matrices of queries, and a step WIDE matrices of keys. With IN_REGISTERS,
// VK_NV_cooperative_matrix2 reduces rows and converts scores; else they pass through shared memory.
#version 450
#extension GL_GOOGLE_include_directive : require
#if IN_REGISTERS
#extension GL_NV_cooperative_matrix2 : require
#endif
#include "matrices.glsl"
#include "staging.glsl"
layout(local_size_x = THREADS) in;
layout(binding = 0) readonly buffer Queries { uvec4 queries[]; };
layout(binding = 1) readonly buffer Keys { uvec4 keys[]; };
layout(binding = 2) readonly buffer Values { uvec4 values[]; };
layout(binding = 3) writeonly buffer Results { uvec4 results[]; };

const uint SUBGROUPS = THREADS / LANES, QUERIES = SUBGROUPS * HIGH * MM, STEP = WIDE * MN;
const uint WORDS = DEPTH / PACKED, PITCH = WORDS + 1, DEEP = DEPTH / MK;
const float LOG2_E = 1.442695041, SCALE = LOG2_E / sqrt(float(DEPTH)), MASKED = -1e30;
STAGED(uvec4, tileK, fetchK, commitK, keys, WORDS, STEP, WORDS)
STAGED(uvec4, tileV, fetchV, commitV, values, WORDS, STEP, WORDS)
// Each element's column less its row, since a matrix does not tell where its elements lie.
shared float leads[MM * MN];

#define EACH_ELEMENT(e, matrix) [[unroll]] for (int e = 0; e < matrix.length(); ++e)
float maximum(const in float x, const in float y) { return max(x, y); }
float add(const in float x, const in float y) { return x + y; }

#if IN_REGISTERS
#define REDUCE_ROWS(matrix, op) coopMatReduceNV(matrix, matrix, gl_CooperativeMatrixReduceRowNV, op)

Left asLeft(Sum matrix) { return Left(matrix); }
#else
shared float reduced[SUBGROUPS * MM * MN];
shared uvec4 converted[SUBGROUPS * MM * MN / PACKED];

void meet() {
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared,
                 gl_SemanticsAcquireRelease);
}

// Stored by columns, so that the lanes, which take a row each, use different banks.
#define REDUCE_ROWS(matrix, op)                                                 \
  {                                                                             \
    uint own = gl_SubgroupID * MM * MN;                                         \
    coopMatStore(matrix, reduced, own, MM, BY_COLUMNS);                         \
    meet();                                                                     \
    for (uint row = gl_SubgroupInvocationID; row < MM; row += LANES) {          \
      float whole = reduced[own + row];                                         \
      EACH(j, MN - 1) whole = op(whole, reduced[own + (j + 1) * MM + row]);     \
      EACH(j, MN) reduced[own + j * MM + row] = whole;                          \
    }                                                                           \
    meet();                                                                     \
    coopMatLoad(matrix, reduced, own, MM, BY_COLUMNS);                          \
    meet();                                                                     \
  }

Left asLeft(Sum matrix) {
  uint own = gl_SubgroupID * MM * MN / PACKED;
  Left left;
  coopMatStore(Rounded(matrix), converted, own, MN / PACKED, BY_ROWS);
  meet();
  coopMatLoad(left, converted, own, MN / PACKED, BY_ROWS);
  meet();
  return left;
}
#endif

void main() {
  // The last queries see the most keys, so they start first.
  uint firstQuery = TOKENS - (gl_WorkGroupID.x + 1) * QUERIES;
  uint ownQuery = firstQuery + gl_SubgroupID * HIGH * MM, head = gl_WorkGroupID.y * TOKENS * WORDS;
  uint seenKeys = CAUSAL == 1 ? firstQuery + QUERIES : TOKENS;
  if (CAUSAL == 1) EACH_WORD(MM, MN, leads[word] = float(x) - float(y))

  Left q[HIGH][DEEP];
  // `totals` are added up along their rows only at the end.
  Sum outputs[HIGH][DEEP], maxima[HIGH], totals[HIGH];
  EACH(i, HIGH) {
    maxima[i] = Sum(MASKED);
    totals[i] = Sum(0);
    EACH(d, DEEP) {
      uint at = head + (ownQuery + i * MM) * WORDS + d * MK / PACKED;
      coopMatLoad(q[i][d], queries, at, WORDS, BY_ROWS);
      outputs[i][d] = Sum(0);
    }
  }

  fetchK(head);
  fetchV(head);
  [[dont_unroll]] for (uint firstKey = 0; firstKey < seenKeys; firstKey += STEP) {
    commitK();
    commitV();
    barrier();
    uint next = head + min(firstKey + STEP, TOKENS - STEP) * WORDS;
    fetchK(next);
    fetchV(next);

    Sum scores[HIGH][WIDE];
    EACH(j, WIDE) {
      EACH(i, HIGH) scores[i][j] = Sum(0);
      EACH(d, DEEP) {
        Right k;
        coopMatLoad(k, tileK, j * MN * PITCH + d * MK / PACKED, PITCH, BY_COLUMNS);
        EACH(i, HIGH) scores[i][j] = coopMatMulAdd(q[i][d], k, scores[i][j]);
      }
    }
    if (CAUSAL == 1 && firstKey + STEP > ownQuery) {
      Sum lead;
      coopMatLoad(lead, leads, 0, MN, BY_ROWS);
      EACH(i, HIGH) EACH(j, WIDE) {
        float allowed = float(int(ownQuery + i * MM) - int(firstKey + j * MN));
        EACH_ELEMENT(e, lead) scores[i][j][e] = lead[e] > allowed ? MASKED : scores[i][j][e];
      }
    }

    EACH(i, HIGH) {
      Sum largest = maxima[i], correction = maxima[i];
      EACH(j, WIDE) EACH_ELEMENT(e, largest) largest[e] = max(largest[e], scores[i][j][e]);
      REDUCE_ROWS(largest, maximum);
      maxima[i] = largest;
      EACH_ELEMENT(e, largest) correction[e] = exp2((correction[e] - largest[e]) * SCALE);
      EACH(d, DEEP) outputs[i][d] = outputs[i][d] * correction;
      totals[i] = totals[i] * correction;
      largest = largest * SCALE;
      EACH(j, WIDE) {
        EACH_ELEMENT(e, largest) scores[i][j][e] = exp2(scores[i][j][e] * SCALE - largest[e]);
        totals[i] = totals[i] + scores[i][j];
      }
    }

    EACH(j, WIDE) {
      Left weights[HIGH];
      EACH(i, HIGH) weights[i] = asLeft(scores[i][j]);
      EACH(d, DEEP) {
        Right v;
        coopMatLoad(v, tileV, j * MK * PITCH + d * MN / PACKED, PITCH, BY_ROWS);
        EACH(i, HIGH) outputs[i][d] = coopMatMulAdd(weights[i], v, outputs[i][d]);
      }
    }
    barrier();
  }

  EACH(i, HIGH) {
    Sum total = totals[i];
    REDUCE_ROWS(total, add);
    EACH(d, DEEP) {
      uint at = head + (ownQuery + i * MM) * WORDS + d * MN / PACKED;
      coopMatStore(Rounded(outputs[i][d] / total), results, at, WORDS, BY_ROWS);
    }
  }
}
