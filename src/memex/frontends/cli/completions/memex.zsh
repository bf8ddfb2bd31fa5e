#compdef memex
_memex_completion() {
  eval $(env _MEMEX_COMPLETE=complete_zsh _TYPER_COMPLETE_ARGS="${words[1,$CURRENT]}" memex)
}
if [[ $funcstack[1] == _memex ]]; then _memex_completion; else compdef _memex_completion memex; fi
