import os
import signal

pytest_plugins = ["tests.support.pair", "tests.support.rig"]

# A shell ignores Ctrl-C in its background jobs. The commands under test would inherit that, but not a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A test must never spend a key, or obey a setting, that happens to be in the environment.
for variable in [name for name in os.environ if name.startswith(("OPENAI_", "TOOLSIFT_"))]:
    if not variable.startswith("TOOLSIFT_TEST_"):
        del os.environ[variable]
