# From counts to images. Nothing here knows whether a scan was simulated or measured.


rule reconstruct:
    input:
        COUNTS,
    output:
        **with_sidecar(IMAGE),
    log:
        LOG + "reconstruct/{subject}/{level}/{realisation}/{label}.log",
    wildcard_constraints:
        level=f"(?!{one_of([*FRAMED, NOISE_FREE])})[^/]+",
        label=one_of(PLAN.reconstructions),
    threads: NEEDS.threads("reconstruct")
    resources:
        **NEEDS.of("reconstruct"),
    params:
        settings=lambda w: settings("reconstruct", method=PLAN.reconstructions[w.label].spec, keep=[]),
    script:
        "../scripts/reconstruct.py"


use rule reconstruct as iterates with:
    output:
        **with_sidecar(IMAGE + ".iterates"),
    log:
        LOG + "iterates/{subject}/{level}/{realisation}/{label}.log",
    params:
        settings=lambda w: settings(
            "reconstruct", method=PLAN.reconstructions[w.label].spec, keep=PLAN.reconstructions[w.label].keep
        ),
