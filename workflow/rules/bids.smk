# The whole scans' images as a BIDS derivative.

DERIVATIVE = OUT + "/bids"
DERIVED = [
    [subject, label, level == FRAMES, image(subject, level, 1, label)]
    for subject in (PLAN.scans if PLAN.derivative else ())
    for level in PLAN.whole_levels(subject)
    if level in (FRAMES, REALIGNED if REALIGNED in PLAN.whole_levels(subject) else FULL)
    for label in PLAN.labels(subject, level)
]


localrules:
    derivative,


rule derivative:
    input:
        files_in(DERIVED),
    output:
        directory(DERIVATIVE),
    log:
        LOG + "derivative.log",
    params:
        settings=lambda w: settings("derivative", title=PLAN.config.title, images=DERIVED),
    script:
        "../scripts/derivative.py"
