// GoogleTest's main, which reports as runner_protocol.rs expects. After a crash it reports the stack.
#include <execinfo.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

namespace {

char token[64];
int report = -1;

// Allocates nothing, since a crash may have broken the heap.
void record(const char *kind, const char *text) {
  char line[8192];
  snprintf(line, sizeof line - 1, "%s %s %s", token, kind, text);
  size_t length = strlen(line);
  for (size_t i = 0; i < length; i++) {
    if (line[i] == '\n') line[i] = ' ';
  }
  line[length] = '\n';
  if (write(report, line, length + 1) < 0) _exit(2);
}

pid_t runner;

void crashed(int number, siginfo_t *info, void *) {
  // A death test's child is meant to crash, and a signal that was sent is nobody's fault.
  bool fault = number == SIGABRT ? info->si_code == SI_TKILL : info->si_code > 0;
  if (getpid() == runner && fault) {
    record("crash", strsignal(number));
    void *frames[64];
    int count = backtrace(frames, 64);
    // The first two are this handler and the kernel's return; past the third, each follows a call.
    for (int i = 2; i < count; i++) {
      char address[32];
      snprintf(address, sizeof address, "%p", static_cast<char *>(frames[i]) - (i > 2));
      record("frame", address);
    }
  }
  raise(number);
}

// Runs before the constructors of the test's own globals.
__attribute__((constructor(101))) void begin() {
  int out = open(getenv("AGORA_OUT"), O_RDONLY | O_CLOEXEC);
  int file = openat(out, "token", O_RDONLY | O_CLOEXEC);
  // A death test starts this program again, when the token is gone.
  if (file < 0 || read(file, token, sizeof token - 1) <= 0) return;
  unlinkat(out, "token", 0);
  report = openat(out, "report", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  close(openat(out, "started", O_WRONLY | O_CREAT, 0600));
  runner = getpid();

  void *unwinder_loaded[1];
  backtrace(unwinder_loaded, 1);
  static char spare[1 << 18];
  stack_t stack = {};
  stack.ss_sp = spare;
  stack.ss_size = sizeof spare;
  sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_sigaction = crashed;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND;
  for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigaction(number, &action, nullptr);
}

std::string name(const testing::TestInfo &test) {
  return std::string(test.test_suite_name()) + "." + test.name();
}

class Reporter : public testing::EmptyTestEventListener {
  // A failed ASSERT leaves only its own function. What the test finds after that is a consequence.
  bool derailed = false;

  void OnTestStart(const testing::TestInfo &test) override {
    derailed = false;
    record("start", name(test).c_str());
  }

  void OnTestPartResult(const testing::TestPartResult &part) override {
    // ASSERT_NO_FATAL_FAILURE words the same failure again, and may add the marker.
    bool restates = strstr(part.message(), "doesn't generate new fatal failures");
    if (part.failed() && (!derailed || restates)) record("message", part.message());
    if (part.fatally_failed() && !strstr(part.message(), "AGORA_VIOLATION:")) derailed = true;
  }

  void OnTestEnd(const testing::TestInfo &test) override {
    const testing::TestResult *result = test.result();
    record(result->Failed() ? "fail" : result->Skipped() ? "skip" : "pass", name(test).c_str());
  }
};

}  // namespace

int main(int argc, char **argv) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  testing::InitGoogleTest(&argc, argv);
  if (report < 0) return RUN_ALL_TESTS();
  testing::UnitTest::GetInstance()->listeners().Append(new Reporter);
  int code = RUN_ALL_TESTS();
  if (testing::UnitTest::GetInstance()->ad_hoc_test_result().Failed()) record("fail", "(set-up)");
  record("end", "");
  return code;
}
