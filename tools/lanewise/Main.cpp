#include "Faults.h"
#include "Options.h"
#include "Source.h"
#include "lanewise/Error.h"

#include <iostream>

using namespace lanewise;

int main(int argc, char **argv) {
  catchFaults();
  try {
    if (CommandLine options = parseOptions(argc, argv); options.command)
      options.command(options);
    if (!std::cout.flush())
      throw Error("cannot write to standard output");
    return 0;
  } catch (const Refused &) {
    return 1;
  } catch (const std::exception &error) {
    std::cerr << "lanewise: error: " << error.what() << "\n";
    return 1;
  }
}
