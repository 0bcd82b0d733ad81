"""Django's and Celery's settings. None is required; docs/reference/settings.md lists the variables."""

from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from django.http.request import split_domain_port

from afterlog.config import environment, home
from afterlog.observability import logs

BASE_DIR = Path(__file__).resolve().parent.parent
MIB = 1024 * 1024

AFTERLOG_HOME = home.prepare()
AFTERLOG_URL = environment.base_url("AFTERLOG_URL", home.last_url(AFTERLOG_HOME))

# Carrying out actions. Times are in seconds.
AFTERLOG_ACTION_LEASE = environment.positive("AFTERLOG_ACTION_LEASE", 60.0)
AFTERLOG_ACTION_BACKOFF = environment.positive("AFTERLOG_ACTION_BACKOFF", 1.0)
AFTERLOG_DELIVERY_TIMEOUT = environment.positive("AFTERLOG_DELIVERY_TIMEOUT", 30.0)
# Unset, it is loopback for as long as the web server listens there: see ledger.delivery.egress.
AFTERLOG_ALLOWED_NETWORKS = environment.networks("AFTERLOG_ALLOWED_NETWORKS")
AFTERLOG_READ_TOOLS = environment.items("AFTERLOG_READ_TOOLS")
AFTERLOG_ALERT_GATHER = environment.positive("AFTERLOG_ALERT_GATHER", 5.0)

# Sealing the record, and keeping copies of the seals elsewhere.
AFTERLOG_SEAL_SECONDS = environment.positive("AFTERLOG_SEAL_SECONDS", 60.0)
AFTERLOG_SEAL_KEYS = environment.items("AFTERLOG_SEAL_KEYS")
AFTERLOG_SEAL_FOLDER = environment.folder("AFTERLOG_SEAL_FOLDER")
AFTERLOG_SEAL_URL = environment.address("AFTERLOG_SEAL_URL")
AFTERLOG_SEAL_SECRET = environment.webhook_secret("AFTERLOG_SEAL_SECRET")

# Limits on what agents send.
AFTERLOG_MAX_BODY = environment.positive("AFTERLOG_MAX_BODY", 16 * MIB)
AFTERLOG_MAX_EVENTS = environment.positive("AFTERLOG_MAX_EVENTS", 5_000)
AFTERLOG_MAX_PLAN_STEPS = environment.positive("AFTERLOG_MAX_PLAN_STEPS", 10_000)
AFTERLOG_MAX_DEPTH = environment.positive("AFTERLOG_MAX_DEPTH", 100)
AFTERLOG_MAX_VALUE = environment.positive("AFTERLOG_MAX_VALUE", MIB)
AFTERLOG_MAX_CONTAINERS = environment.positive("AFTERLOG_MAX_CONTAINERS", 1_000_000)
AFTERLOG_MAX_SECONDS = environment.positive("AFTERLOG_MAX_SECONDS", 10.0)
AFTERLOG_MAX_EXPECT_SECONDS = environment.positive("AFTERLOG_MAX_EXPECT_SECONDS", 0.5)
AFTERLOG_MAX_RATE = environment.positive("AFTERLOG_MAX_RATE", 2_000)
DATA_UPLOAD_MAX_MEMORY_SIZE = AFTERLOG_MAX_BODY
FILE_UPLOAD_HANDLERS = [
    "dashboard.upload_limit.UploadLimit",
    "django.core.files.uploadhandler.MemoryFileUploadHandler",
    "django.core.files.uploadhandler.TemporaryFileUploadHandler",
]

# The service's processes.
AFTERLOG_WEB_PROCESSES = environment.positive("AFTERLOG_WEB_PROCESSES", 1)
AFTERLOG_WEB_THREADS = environment.positive("AFTERLOG_WEB_THREADS", 8)
AFTERLOG_WORKER_THREADS = environment.positive("AFTERLOG_WORKER_THREADS", 8)
AFTERLOG_LOG_LEVEL = environment.choice("AFTERLOG_LOG_LEVEL", ("DEBUG", "INFO", "WARNING", "ERROR"), "WARNING")
AFTERLOG_LOG_FORMAT = environment.choice("AFTERLOG_LOG_FORMAT", ("TEXT", "JSON"), "TEXT")
# By default, longer than a delivery can take.
AFTERLOG_SHUTDOWN_TIMEOUT = environment.positive("AFTERLOG_SHUTDOWN_TIMEOUT", int(AFTERLOG_DELIVERY_TIMEOUT) + 5)
AFTERLOG_METRICS_TOKEN = environment.text("AFTERLOG_METRICS_TOKEN")

SECRET_KEY = environment.text("AFTERLOG_SECRET_KEY") or home.secret(AFTERLOG_HOME)
SECRET_KEY_IS_GIVEN = bool(environment.text("AFTERLOG_SECRET_KEY"))
DEBUG = False

_public_host, _ = split_domain_port(urlsplit(AFTERLOG_URL).netloc)
ALLOWED_HOSTS = [_public_host, "localhost", "127.0.0.1", "[::1]", *environment.items("AFTERLOG_ALLOWED_HOSTS")]
CSRF_TRUSTED_ORIGINS = [AFTERLOG_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = AFTERLOG_URL.startswith("https://")
# Cookies ignore ports: under Django's usual names, another project on localhost would sign people out.
SESSION_COOKIE_NAME = "afterlog_session"
CSRF_COOKIE_NAME = "afterlog_csrf"
LOGIN_URL = "sign-in"

AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
_VALIDATORS = "django.contrib.auth.password_validation"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"{_VALIDATORS}.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": f"{_VALIDATORS}.UserAttributeSimilarityValidator"},
    {"NAME": f"{_VALIDATORS}.CommonPasswordValidator"},
    {"NAME": f"{_VALIDATORS}.NumericPasswordValidator"},
]
PASSWORD_RESET_TIMEOUT = 3600
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
# By name alone, a stranger could lock out whoever is on call; by address alone, one typist a whole office.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_USERNAME_CALLABLE = "dashboard.auth.signin.locked_name"
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_TEMPLATE = "dashboard/account/locked.html"
# Axes stores the form of a failed attempt, but for these fields and `password`.
AXES_SENSITIVE_PARAMETERS = ["username", "ip_address", "new_password1", "new_password2", "next"]
AXES_DISABLE_ACCESS_LOG = True
AXES_VERBOSE = False
AFTERLOG_OIDC = environment.provider("AFTERLOG_OIDC")

_mail = environment.mail("EMAIL_URL")
globals().update(_mail)
AFTERLOG_SENDS_MAIL = bool(_mail)
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = environment.text("AFTERLOG_EMAIL_FROM", f"afterlog@{_public_host}")

DATABASES = {"default": environment.database("DATABASE_URL", AFTERLOG_HOME / "afterlog.sqlite3")}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
USE_I18N = False
USE_TZ = True
TIME_ZONE = "UTC"

INSTALLED_APPS = [
    "afterlog",
    "dashboard",
    "ingest",
    "ledger",
    "axes",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "ninja",  # its own copy of the API browser, in place of one from a CDN
    "template_partials",
]
MIDDLEWARE = [
    "afterlog.observability.middleware.observe",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "dashboard.auth.headers.headers",
    "dashboard.sending.once.Once",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "afterlog.urls"
WSGI_APPLICATION = "afterlog.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "dashboard.context.navigation",
            ],
        },
    },
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [BASE_DIR / "static"]
WHITENOISE_USE_FINDERS = True  # no collectstatic step

LOGGING_CONFIG = "afterlog.observability.logs.configure"
LOGGING = logs.configuration(AFTERLOG_LOG_LEVEL, as_json=AFTERLOG_LOG_FORMAT == "JSON")

# Actions are rows in the database. A message only says "look at this row", so any message may be lost or repeated.
CELERY_BROKER_URL = environment.broker("CELERY_BROKER_URL")
CELERY_BROKER_USE_SSL = environment.broker_tls("CELERY_BROKER_URL")
if CELERY_BROKER_URL == environment.FILESYSTEM_BROKER:
    CELERY_BROKER_TRANSPORT = "afterlog.runtime.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "data_folder_in": str(AFTERLOG_HOME / "broker"),
        "data_folder_out": str(AFTERLOG_HOME / "broker"),
        "control_folder": str(AFTERLOG_HOME / "broker" / "control"),
        "polling_interval": 0.1,
    }
else:
    # An approval sends a message; a broker that hangs must not hold up the answer.
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "socket_connect_timeout": 2,
        "socket_timeout": 5,
        "max_retries": 1,
        "interval_start": 0,  # or kombu sleeps for 2 s before that one retry
    }
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None  # workers wait for the broker for as long as it takes
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_TIMER_PRECISION = 0.2  # a stopping worker waits out its timer
CELERY_IMPORTS = ["ledger.tasks"]
# The sweep has a queue and a worker to itself, so that slow executors never delay it.
CELERY_TASK_ROUTES = {"ledger.tasks.sweep": {"queue": "sweep"}, "ledger.tasks.alert": {"queue": "alerts"}}
ALERT_THREADS = 4
CHORE_THREADS = 4  # for seals, counts, retention and verification
# One more than they can all hold, so that a message is always taken
CELERY_WORKER_CONCURRENCY = AFTERLOG_WORKER_THREADS + ALERT_THREADS + CHORE_THREADS + 1
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"  # in memory: there is no schedule file for a crash to corrupt
CELERY_BEAT_SCHEDULE = {
    "sweep": {"task": "ledger.tasks.sweep", "schedule": 1.0, "options": {"expires": 5}},
    "count": {"task": "ledger.tasks.count", "schedule": 5.0, "options": {"expires": 5}},
    "retain": {"task": "ledger.tasks.retain", "schedule": 60.0, "options": {"expires": 60}},
}
CELERY_BEAT_SCHEDULE["seal"] = {
    "task": "ledger.tasks.seal",
    "schedule": AFTERLOG_SEAL_SECONDS,
    "options": {"expires": 2 * AFTERLOG_SEAL_SECONDS},
}
