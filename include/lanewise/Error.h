// The exception of the libraries that use no LLVM.

#ifndef LANEWISE_ERROR_H
#define LANEWISE_ERROR_H

#include <sstream>
#include <stdexcept>
#include <string>

namespace lanewise {

/// A refusal or a device fault. Its text is for the user.
class Error : public std::runtime_error {
public:
  /// The message is `parts`, printed one after another.
  template <typename... Parts>
  explicit Error(const Parts &...parts) : std::runtime_error(join(parts...)) {}

  /// Throws it again, with a message that starts by naming `subject`.
  [[noreturn]] virtual void rethrowAbout(const std::string &subject) const {
    throw Error(subject, ": ", what());
  }

private:
  template <typename... Parts>
  static std::string join(const Parts &...parts) {
    std::ostringstream text;
    (text << ... << parts);
    return text.str();
  }
};

/// An allocation has failed. The device stays usable.
class OutOfMemory : public Error {
public:
  using Error::Error;

  [[noreturn]] void rethrowAbout(const std::string &subject) const override {
    throw OutOfMemory(subject, ": ", what());
  }
};

} // namespace lanewise

#endif // LANEWISE_ERROR_H
