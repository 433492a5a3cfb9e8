"""The one reader of a user's recordings, for fitting a stimulus, fitting trials and ranking models.

Reading has three steps.

1. `folders` finds the files of each recording, and `file_kinds` tells what each may be.
2. `opening` opens them as a `source.Source`: variables that are loaded only when they are used. Each format has one
   opener, and every role has its usual names in `vocabulary`.
3. Each use takes what it needs. `experiments` counts spikes in frames, `trial_spikes` in the bins of simulated trials,
   and `animals` in a response window. `tracked` sets them beside tracked whiskers. All get their neurons from `units`,
   and all but the first their trials from `trials`.
"""
