# @package _global_
# The reading of Zhuang et al. (2017): recurrent layers at their last step alone.
step: -1
