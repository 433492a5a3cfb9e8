# @package _global_
# What any model of neurons may use besides the stimulus. See docs/howto/history.md.
# A filter joins its weights with straight lines, which are one lag apart at first and ever further apart later.
# A past bin counts as an average one if it is missing, or lies before the trial or a gap. So does a held-out bin during
# training, and a test bin during validation. Past spikes rule out scores that are corrected for noise. So do
# covariates, unless the stimuli are flashed images, since what a covariate explains would be taken for noise.
model:
  history: false  # how many past bins of its own spikes a neuron depends on; true is 20 frames
  coupling: false  # the same for the spikes of the neurons that were recorded with it
  covariates: true  # how many frames of the recording's covariates, if it has any; true is model.lags, the most
  gain_weights: {history: 10, coupling: 4, covariates: 4}  # how many weights each kind of filter has
  gain_penalties: {history: 0.05, coupling: 10, covariates: 1}  # in nats for a weight of 1, whatever model.strengths is
