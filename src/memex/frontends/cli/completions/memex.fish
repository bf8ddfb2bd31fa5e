function __memex_completion
    set -lx _MEMEX_COMPLETE complete_fish
    set -lx _TYPER_COMPLETE_FISH_ACTION get-args
    set -lx _TYPER_COMPLETE_ARGS (commandline -cp)
    memex | string match --entire --regex . || __fish_complete_path (commandline -ct)
end
complete --command memex --no-files --arguments '(__memex_completion)'
