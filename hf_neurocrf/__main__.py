from hf_neurocrf.cli import main

main()
