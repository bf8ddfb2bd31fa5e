"""The `memex` command."""


def main() -> None:
    from memex.frontends.cli.app import run

    run()


if __name__ == "__main__":
    main()
