# @package model.sensor
_target_: lab_angles.MomentAndAngle
angles: true
