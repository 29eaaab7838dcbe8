# fish completion for omp. Click's stock script cuts descriptions at a comma, and fails on --option=value.
function _omp_completion
    set -l token (commandline -ct)
    set -l option (string match -r -- '^--[^=]+=' "$token")
    for line in (env _OMP_COMPLETE=fish_complete COMP_WORDS=(commandline -cp) COMP_CWORD="$token" omp)
        set -l parts (string split --max 1 , -- $line)
        switch $parts[1]
            case dir
                __fish_complete_directories $parts[2]
            case file
                __fish_complete_path $parts[2]
            case plain
                printf '%s\n' "$option$parts[2]"
        end
    end
end

complete --no-files --command omp --arguments '(_omp_completion)'
