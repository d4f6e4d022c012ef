// Compiles standard input to a folder: compile PROFILE FOLDER < product.mlir

#include <lanewise-c/Compiler.h>

#include <stdio.h>

int main(int argc, char **argv) {
  static char source[1 << 20];
  if (argc != 3) {
    fprintf(stderr, "usage: compile PROFILE FOLDER < FILE\n");
    return 1;
  }
  size_t bytes = fread(source, 1, sizeof source, stdin);
  LanewiseCompileOptions options = {.name = "<stdin>", .target = argv[1]};
  LanewiseProgram *program = lanewiseCompile(source, bytes, &options);
  bool done = lanewiseProgramSave(program, argv[2]);
  if (!done)
    fprintf(stderr, "%s\n", lanewiseLastError());
  lanewiseProgramDestroy(program);
  return !done;
}
