// Runs product.mlir with the runtime alone: run COMPILED_FOLDER

#include <lanewise-c/Runtime.h>

#include <stdio.h>

int main(int argc, char **argv) {
  float a[2][3] = {{1, 2, 3}, {4, 5, 6}};
  float b[3][2] = {{7, 8}, {9, 10}, {11, 12}};
  float c[2][2];

  // A failure gives null, which makes what follows fail with the same message.
  LanewiseProgram *program = lanewiseProgramLoad(argc > 1 ? argv[1] : ".");
  LanewiseDevice *device = lanewiseDeviceOpen(NULL);
  LanewiseExecutable *product = lanewiseExecutableCreate(device, program);
  LanewiseArray *inputs[] = {
      lanewiseArrayWrap((LanewiseType){"f32", 2, (int64_t[]){2, 3}}, a),
      lanewiseArrayWrap((LanewiseType){"f32", 2, (int64_t[]){3, 2}}, b)};
  LanewiseArray *result;
  bool done = lanewiseExecutableCall(product, inputs, 2, &result, 1) &&
              lanewiseArrayDownload(device, result, c, sizeof c);
  if (done)
    printf("%g %g %g %g\n", c[0][0], c[0][1], c[1][0], c[1][1]);
  else
    fprintf(stderr, "%s\n", lanewiseLastError());

  lanewiseArrayDestroy(result);
  lanewiseArrayDestroy(inputs[0]);
  lanewiseArrayDestroy(inputs[1]);
  lanewiseExecutableDestroy(product);
  lanewiseDeviceDestroy(device);
  lanewiseProgramDestroy(program);
  return !done;
}
