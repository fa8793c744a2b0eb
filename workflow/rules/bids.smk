# The whole scans' images as BIDS datasets.


localrules:
    derivative,
    raw_dataset,


rule derivative:
    input:
        FILES.named_in(SHOWING.derivative),
    output:
        directory(PLAN.derivative_folder),
    log:
        LOG + "derivative.log",
    params:
        settings=lambda w: settings("derivative", title=PLAN.config.title, images=SHOWING.derivative),
    script:
        "../scripts/derivative.py"


rule raw_dataset:
    input:
        [each["pet"] for each in SHOWING.raw_dataset],
    output:
        directory(PLAN.raw_folder),
    log:
        LOG + "raw_dataset.log",
    params:
        settings=lambda w: settings(
            "raw_dataset", title=PLAN.config.title, images=SHOWING.raw_dataset, fields=PLAN.config.raw_bids
        ),
    script:
        "../scripts/raw_dataset.py"
