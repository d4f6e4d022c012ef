// Takes a tile of 128-bit words to shared memory by way of registers, so that the next step's loads
// are in flight during this step's arithmetic. A word of padding a row avoids bank conflicts.
#extension GL_EXT_control_flow_attributes : require

#define EACH(i, count) [[unroll]] for (uint i = 0; i < (count); ++i)
#define TURNS(words) (((words) + THREADS - 1) / THREADS)

// Runs `statement` for each of this thread's words, which is its `turn`th and lies at (y, x).
#define EACH_WORD(height, width, statement)                                     \
  EACH(turn, TURNS((height) * (width))) {                                       \
    uint word = turn * THREADS + gl_LocalInvocationIndex;                       \
    uint y = word / (width), x = word % (width);                                \
    if ((height) * (width) % THREADS == 0 || y < (height)) statement;           \
  }

// Declares the array `tile` with rows of `width + 1` words, and the two halves of the copy into it.
#define STAGED(type, tile, fetch, commit, source, stride, height, width)        \
  shared type tile[(height) * ((width) + 1)];                                   \
  type tile##Ahead[TURNS((height) * (width))];                                  \
  void fetch(uint corner) {                                                     \
    EACH_WORD(height, width, tile##Ahead[turn] = source[corner + y * (stride) + x]) \
  }                                                                             \
  void commit() { EACH_WORD(height, width, tile[word + y] = tile##Ahead[turn]) }
