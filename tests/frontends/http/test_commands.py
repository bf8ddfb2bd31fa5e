from memex.api.access import grant_for
from memex.frontends.http.network import listen


def test_tokens(cli, mx):
    mx.create_kb("Work")
    secret = cli("token", "create", "laptop", "--kb", "default,work", "--write", "--ttl", "30d").strip()
    assert grant_for(mx, secret).kbs == {"default", "work"}
    assert not grant_for(mx, cli("token", "create", "dashboard", "--all-kbs").strip()).write
    assert "default, work" in cli("token", "ls")
    assert secret not in str(cli("token", "ls", "--json"))
    assert secret not in mx.kb().read(mx.kb().store(f"It printed {secret}", trust="agent").uri).content
    assert "already called" in cli("token", "create", "laptop", code=1)
    assert "no knowledge base 'hobby'" in cli("token", "create", "phone", "--kb", "hobby", code=1)
    assert "add --write" in cli("token", "create", "phone", "--trust", "user", code=1)

    cli("token", "revoke", "laptop")
    assert grant_for(mx, secret) is None
    assert "no live token" in cli("token", "revoke", "laptop", code=1)
    assert [len(cli("token", "ls", "--json", *more)["tokens"]) for more in ([], ["--all"])] == [
        1,
        2,
    ]


def test_one_id_may_stand_for_a_tokens_knowledge_bases(no_model, mx):
    assert mx.tokens.create("laptop", kbs=mx.kb().id).kbs == ["default"]


def test_a_server_that_cannot_start_says_why(cli):
    assert "unknown tool set" in cli("serve", "--tools", "all", code=1)
    for flags in (["--host", "0.0.0.0"], ["--allow-host", "memex.example"], ["--require-token"]):
        assert "loopback only" in cli("serve", "--no-auth", *flags, code=1)
    assert "needs --tls-cert" in cli("serve", "--tls-key", "key.pem", code=1)
    assert "not a host name" in cli("serve", "--allow-host", "https://memex.example", code=1)
    with listen("127.0.0.1", 0) as taken:
        assert "choose another --port" in cli("serve", "--port", str(taken.getsockname()[1]), code=1)
