{apiVersion: example.com/v1, kind: Cache, metadata: {name: a}, spec: {size: 2, pools: [{name: x, cpu: 1}]}}
===
group: example.com
values: {spare: 1}
then:
  workloads:
  - $each: [pool: "${spec.pools | selectattr('cpu')}"]
    $let: [pods: "${[spec.size * 2 + values.spare, 9] | min}"]
    $if: ${pool.name[0:1] in ['x'] and range(3) | first is defined}
    part: ${pool.name ~ '-pods'}
    like: Deployment
    spec:
      $merge: [{replicas: "${pods // 1 % 7}"}, {template: {spec: {containers: [{name: c, resources: {limits: {cpu: "${pool.cpu}"}}}]}}}]
