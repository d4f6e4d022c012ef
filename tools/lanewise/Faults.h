// Turns every signal that would end the process into a message and status 1.

#ifndef LANEWISE_TOOL_FAULTS_H
#define LANEWISE_TOOL_FAULTS_H

namespace lanewise {

void catchFaults();

/// A literal that says what a crash from now on means, and what to do.
void onCrashSay(const char *message);

} // namespace lanewise

#endif // LANEWISE_TOOL_FAULTS_H
