# @package model.sensor
# Every force and moment, exactly as it was simulated. A whisker network has this sensor unless it is given another.
_target_: whisker.networks.sensors.IdealSensor
