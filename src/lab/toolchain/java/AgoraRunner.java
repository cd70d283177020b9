import java.io.FileOutputStream;
import java.io.PrintStream;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;
import org.opentest4j.MultipleFailuresError;

/** Runs each `Class` or `Class#method` of its arguments, and reports as runner_protocol.rs expects. */
public final class AgoraRunner implements TestExecutionListener {
  private final String token;
  private final PrintStream report;
  /** What first ended another thread, which is why a test that waited for it failed. */
  private volatile Throwable elsewhere;

  private AgoraRunner(String token, PrintStream report) {
    this.token = token;
    this.report = report;
  }

  public static void main(String[] selected) throws Exception {
    Path out = Paths.get(System.getenv("AGORA_OUT"));
    String token = new String(Files.readAllBytes(out.resolve("token")), "UTF-8");
    Files.delete(out.resolve("token"));
    FileOutputStream file = new FileOutputStream(out.resolve("report").toFile());
    AgoraRunner runner = new AgoraRunner(token, new PrintStream(file, true, "UTF-8"));
    Thread.setDefaultUncaughtExceptionHandler((thread, thrown) -> {
      thrown.printStackTrace();
      if (runner.elsewhere == null) runner.elsewhere = thrown;
    });
    Files.write(out.resolve("started"), new byte[0]);
    LauncherDiscoveryRequestBuilder request = LauncherDiscoveryRequestBuilder.request();
    for (String selector : selected) {
      String[] parts = selector.split("#");
      Class<?> type = Class.forName(parts[0], false, ClassLoader.getSystemClassLoader());
      if (parts.length == 1) request.selectors(DiscoverySelectors.selectClass(type));
      else select(request, type, parts[1]);
    }
    LauncherFactory.create().execute(request.build(), runner);
    runner.record("end", "");
    System.exit(runner.failed ? 1 : 0);
  }

  private static void select(LauncherDiscoveryRequestBuilder request, Class<?> type, String name) {
    for (Method method : type.getDeclaredMethods()) {
      if (method.getName().equals(name)) request.selectors(DiscoverySelectors.selectMethod(type, method));
    }
    for (Class<?> nested : type.getDeclaredClasses()) select(request, nested, name);
  }

  private boolean failed;

  private synchronized void record(String kind, String text) {
    String line = text.length() > 16000 ? text.substring(0, 16000) : text;
    report.println(token + " " + kind + " " + line.replace('\n', ' ').replace('\r', ' '));
  }

  private static String name(TestIdentifier test) {
    Object source = test.getSource().orElse(null);
    String owner = source instanceof MethodSource ? ((MethodSource) source).getClassName() + "#" : "";
    return owner + test.getLegacyReportingName().replace("()", "");
  }

  @Override
  public void executionStarted(TestIdentifier test) {
    if (test.isTest()) record("start", name(test));
  }

  @Override
  public void executionSkipped(TestIdentifier test, String reason) {
    record("skip", name(test));
  }

  @Override
  public synchronized void executionFinished(TestIdentifier test, TestExecutionResult result) {
    if (result.getStatus() == TestExecutionResult.Status.FAILED) {
      failed = true;
      record("fail", name(test));
      result.getThrowable().ifPresent(Throwable::printStackTrace);
      result.getThrowable().ifPresent(this::explain);
    } else if (result.getStatus() == TestExecutionResult.Status.ABORTED) {
      record("skip", name(test));
    } else if (test.isTest()) {
      record("pass", name(test));
    }
  }

  private void explain(Throwable thrown) {
    // JUnit 4 makes one failure of a test's and its clean-up's, as `assertAll` does of its checks.
    if (thrown instanceof MultipleFailuresError) {
      ((MultipleFailuresError) thrown).getFailures().forEach(this::explain);
      record("message", thrown.toString());
      return;
    }
    List<Throwable> causes = causes(thrown);
    for (Throwable cause : causes) record("message", cause.toString());
    Throwable root = causes.get(causes.size() - 1);
    if (elsewhere != null && (isChecked(root) || root instanceof AssertionError)) {
      // Its message did not fail the test, so only its stack counts.
      causes = causes(elsewhere);
      Throwable other = causes.get(causes.size() - 1);
      if (!String.valueOf(other.getMessage()).contains("AGORA_VIOLATION")) root = other;
    }
    // A checked exception is how an API says no, not a crash.
    if (isChecked(root)) return;
    record("crash", root.toString());
    for (StackTraceElement frame : root.getStackTrace()) {
      String owner = frame.getClassName();
      String folder = owner.substring(0, owner.lastIndexOf('.') + 1).replace('.', '/');
      record("frame", frame.getLineNumber() + " " + frame.getMethodName() + " " + folder + frame.getFileName());
    }
  }

  private static boolean isChecked(Throwable thrown) {
    return !(thrown instanceof RuntimeException || thrown instanceof Error);
  }

  private static List<Throwable> causes(Throwable thrown) {
    List<Throwable> causes = new ArrayList<>();
    for (Throwable each = thrown; each != null && causes.size() < 20; each = each.getCause()) causes.add(each);
    return causes;
  }
}
