Register-ArgumentCompleter -Native -CommandName memex -ScriptBlock {
    param($word, $line, $cursor)
    $Env:_MEMEX_COMPLETE = 'complete_powershell'
    $Env:_TYPER_COMPLETE_ARGS = "$line"
    $Env:_TYPER_COMPLETE_WORD_TO_COMPLETE = $word
    try {
        foreach ($offer in memex) { ($offer -split ':::')[0] }
    } finally {
        $Env:_MEMEX_COMPLETE = $Env:_TYPER_COMPLETE_ARGS = $Env:_TYPER_COMPLETE_WORD_TO_COMPLETE = $null
    }
}
