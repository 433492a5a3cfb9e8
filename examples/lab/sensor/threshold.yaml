# @package model.sensor
_target_: lab_sensor.Threshold
least_mN: 0.02
