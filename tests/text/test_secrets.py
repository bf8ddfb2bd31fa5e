import base64
import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.secrets_missed import FORMS, forms_in, leaks
from memex.text.secrets import REDACTED, redact, redact_json


def noise(length, alphabet=string.ascii_letters + string.digits, seed=0):
    """Made here, so that no scanner mistakes this file for a leak."""
    return "".join(random.Random(seed).choices(alphabet, k=length))


KEY_BODY = noise(64) + "\n" + noise(64, seed=1)


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("DB_PASSWORD={} ./migrate", "plum-7741"),
        ("export API_KEY='{}'", "two words"),
        ("The password is `{}`", "plum-7741"),
        ("The password is: {}", "plum-7741"),
        ("**Password:** {}", "plum-7741"),
        ('os.environ["DB_PASSWORD"] = "{}"', "plum-7741"),
        ('password: str = b"{}"', "plum-7741"),
        ('{{\\"password\\": \\"{}\\"}}', "plum-7741"),
        ("POSTGRES_PASSWORD: {}", "super_secret"),
        ("spring.datasource.password={}", "my_secret_pw"),
        ("password: {}  # prod", "sunshine"),
        ("DB_PASSWORD_PRODUCTION={}", "$Up3r(S3cret"),
        ("STRIPE_KEY={}", noise(32, "0123456789abcdef")),
        *(
            (template, noise(32, "0123456789abcdef"))
            for template in (
                "the key {} opens it",
                "use token {}",
                "Key: {}",
                "my API key is now `{}`.",
                "the key for the weather service is {}",
                "rotated the secret to {}",
                '{{"appKey": "{}"}}',
            )
        ),
        ("FROM scratch\nENV DB_PASSWORD {}", "plum-7741"),
        ("UID=sa; PWD={}", "Plum7741"),
        ("<password>{}</password>", "plum-7741"),
        ("- name: DB_PASSWORD\n  value: {}", "plum-7741"),
        ("CREATE ROLE app WITH PASSWORD '{}'", "plum-7741"),
        ("docker login -u ada -p {}", "plum-7741"),
        ("PGPASSWORD={} psql", "swordfish"),
        ("DB_PASS={}", "my_dogs_name"),
        ('{{"client_secret": "{}", "id": 1}}', "hush"),
        ('password = "{}"', "correct horse"),
        ("  password: {}\n", "swordfish"),
        ("apiKey: {}", "a1b2c3d4"),
        ("the password is {}.", "hunter2"),
        ("Server=db;Pwd={};", "Tr0ub4dor"),
        ("postgres://app:{}@db.example/main", "p@ss/w0rd"),
        ("redis://:{}@cache.example:6379", "sesame"),
        ("https://api.example/v1?access_token={}", "abc123"),
        ("Authorization: Bearer {}", "abcdef"),
        ("curl -u ada:{} https://api.example", "sesame"),
        ("mysql -u root -p{} shop", "sesame"),
        ("deploy --password {} --force", "hunter2"),
        ("deploy <private>code {}</private> today", "5150"),
        ("deploy <PRIVATE>never closed {}", "5150"),
        ("key {}", "AKIA" + noise(16, string.ascii_uppercase)),
        ("key {}", "ghp_" + noise(36)),
        ("key {}", "sk-ant-api03-" + noise(40, string.ascii_lowercase)),
        ("key {}", "xoxb-" + noise(30, string.digits)),
        ("jwt {}", f"eyJ{noise(20)}.{noise(30)}.{noise(20)}"),
        ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", KEY_BODY),
        ("-----BEGIN OPENSSH PRIVATE KEY-----\n{}", KEY_BODY),
        ("use {} to sign in", noise(40)),
        ("https://{}@git.example/shop.git", noise(32, "0123456789abcdef")),
        *(
            (template, "plum7741fake")
            for template in (
                "DB_PW={}",
                "GITHUB_TOKEN_READONLY={}",
                "PASSWORD=it's{} make",
                'PASSWORD="two\n{}"',
                'password = """{}"""',
                "password: |\n  first\n  {}\nuser: ada",
                "password:\n  {}",
                '{{"tokens": ["{}"]}}',
                '{{"name": "DB_PASSWORD", "value": "{}"}}',
                "define('DB_PASSWORD', '{}');",
                'get(url, auth=("ada", "{}"))',
                "Authorization: Bot {}",
                "Cookie: theme=dark; sid={}",
                "curl https://api.example \\\n  -uada:{}",
                "redis-cli -h cache -a {} ping",
                "openssl pkcs12 -passin pass:{}",
                "echo {} | docker login --password-stdin",
                "aws configure set aws_secret_access_key {}",
                "machine git.example login ada password {}",
                "app:{}@tcp(db:3306)/shop",
                "ALTER USER app PASSWORD '{}';",
                "the password for the staging db is {}",
                "changed the password to {}",
                "| password | {} |",
                "<private>a <private>b</private> {}</private>",
                '<private why="mine">`{}`</private>',
                "<private> tag {}</private>",
                "{} came after the opening tag of another turn</private>",
                "> -----BEGIN PRIVATE KEY-----\n> {}AAAAAAAA\n> -----END PRIVATE KEY-----",
                "the file ends:\n{}==\n-----END PRIVATE KEY-----",
                "Private-Lines: 1\n{}\nPrivate-MAC: 00",
            )
        ),
    ],
)
def test_secrets_go(template, secret):
    cleaned = redact(template.format(secret))
    assert REDACTED in cleaned
    assert secret[:8] not in cleaned
    assert secret[-8:] not in cleaned


@pytest.mark.parametrize("form", forms_in(FORMS / "tuned.txt"))
def test_no_part_of_a_secret_is_left(form):
    assert not list(leaks(form))


def test_a_credential_also_goes_where_its_text_repeats_it():
    assert redact("DB_PASSWORD=plum-7741\nSo type plum-7741 at the prompt").count(REDACTED) == 2
    assert redact("POSTGRES_PASSWORD=postgres\nWe run postgres").endswith("We run postgres")


def test_what_surrounds_a_secret_stays():
    assert redact("DB_PASSWORD=plum-7741 ./migrate") == f"DB_PASSWORD={REDACTED} ./migrate"
    assert redact("postgres://app:sesame@db.example/main") == f"postgres://app:{REDACTED}@db.example/main"
    assert redact("deploy <private>code 5150</private> today") == f"deploy {REDACTED} today"


@pytest.mark.parametrize(
    "text",
    [
        "The password policy changed",
        "The token is expired, and the secret is well-kept.",
        "Password: must be long and hard to guess",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "the key commit is 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "fixed the token refresh in 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "cache key 9fceb02d0ae598e95dc970b74767f19372d61af8 was missed",
        "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "memo://chunk/0190a2b3-7c1d-7e4f-8a2b-3c4d5e6f7a8b.12",
        "AbstractSingletonProxyFactoryBean2 calls getUserByIdAndOrganizationV2",
        "XMLHttpRequestEventTargetUTF8Decoder",
        "src/main/java/com/example/OAuth2AuthorizationServerConfig.java",
        "https://example.com/acme/Widgets/blob/9fceb02d0ae598e95dc970b74767f19372d61af8/README.md",
        "feature/OPS-0172-fix-Login-on-iOS17-and-S3",
        "src/components/UI/NavBar/v2/NavBarV2Item.tsx on k8s-prod-us-east-1-EKS-v2-NodeGroup3",
        "First pass: 120ms with Client(token=token) and private_key: /etc/ssl/key.pem",
        "http://localhost:8080?email=ada@example.com",
        "The <private> tag hides things, as does `<private>`. Deploy on Friday.",
        "max_tokens=2000 and tokenizer=bert",
        "max_token=4096 MAX_TOKEN=4096 token=4096 max_tokens: 128000 token_budget=20000",
        "token = lexer.next()",
        "self.password = password\ndb_password = args.db_password\npassword = getpass()",
        "typed = input()\npassword = typed",
        "password: SecretStr\nuse_password: always\npassword_file: secrets.txt",
        'PASSWORD = "password"; label = {"password": "Enter your password"}',
        'api_key = "OPENAI_API_KEY"; API_KEY=your_key_here',
        "--- PASS: TestE2E_BasicWorkflow/step_2 (0.01s)",
        "session_id: 0190a2b3-7c1d-7e4f-8a2b-3c4d5e6f7a8b",
        "The password is wrong. The password was reset. Password policy: strict",
        "creds = base64.b64encode(user_pass.encode()) and width = lanes*2+1",
        "docker run -p 8080:80 -u 1000:1000 node:18 && mkdir -p build2/out",
        "https://docs.example/document/d/1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms/edit",
        "Das Passwort ist falsch eingegeben worden, und der Schlüssel liegt im Tresor",
        'SORT_KEY=created_at PRIMARY_KEY = "id" SECRET_NAME=shop-db-1 TOKEN_TTL=3600s',
        "The token is base64-encoded, and the secret is 2x faster caching",
        "changed the password to argon2id; see token OPS-0172 and token auth2.py",
        "Authorization: required, auth: oauth2",
        "Wrap it in `<private>` and `</private>` to hide it.",
        "connect(password=settings.db_password)",
        "def login(password: str, token: Token | None = None)",
        'API_KEY="${API_KEY}" TOKEN=$GITHUB_TOKEN',
        "if token == other: pass",
        "Pass the --token flag",
        "bypass=true PWD=/srv/app",
        "http://localhost:8080/users/@me and git@example.com:acme/api.git",
        "risk-assessment-for-the-next-quarter and sk-learn-is-not-the-package-name",
        "Keys start with -----BEGIN PRIVATE KEY----- and are kept in the vault.",
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize("size", [24, 30, 48])
def test_nearly_every_random_token_goes(size):
    source = random.Random(size)
    tokens = [base64.urlsafe_b64encode(source.randbytes(size)).decode() for _ in range(500)]
    assert sum(redact(token) == REDACTED for token in tokens) >= 475


def test_json_values_under_a_secret_name_go():
    given_value = {"password": "plain", "tokens": 5, "steps": [{"run": "TOKEN=abc123 make"}]}
    assert redact_json(given_value) == {
        "password": REDACTED,
        "tokens": 5,
        "steps": [{"run": f"TOKEN={REDACTED} make"}],
    }
    nested = {"credentials": {"value": "plain"}, "api_keys": ["plain"], "Cookie": "plain"}
    assert redact_json(nested) == dict.fromkeys(nested, REDACTED)


@given(
    st.lists(st.sampled_from(["password", "=", ": ", " ", '"', "x9", "://a:", "@h", "\n", "<private>"])).map(
        "".join
    )
)
def test_redacting_twice_changes_nothing_more(text):
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize(
    "form", ["password:\xa0{}", "mot de passe\u202f: {}", "\x1b[1mDB_PASSWORD\x1b[0m=\x1b[32m{}\x1b[0m"]
)
def test_what_copying_leaves_does_not_part_a_label_from_its_value(form):
    assert redact(form.format("walrusquince")) == form.format("[REDACTED]")
