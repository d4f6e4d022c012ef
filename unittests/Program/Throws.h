// Expects an `Error` whose message holds some text.

#ifndef LANEWISE_UNITTESTS_PROGRAM_THROWS_H
#define LANEWISE_UNITTESTS_PROGRAM_THROWS_H

#include "lanewise/Error.h"

#include <gmock/gmock.h>

#define EXPECT_ERROR(statement, text)                                          \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<lanewise::Error>(     \
                                      testing::HasSubstr(text)))

#endif // LANEWISE_UNITTESTS_PROGRAM_THROWS_H
