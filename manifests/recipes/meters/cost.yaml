# Cost an hour. The prices are examples: put in your provider's, in any one currency.
#
# Each object is rounded up to a thousandth. If many of yours cost less than a hundredth an hour, give the prices in cents.
apiVersion: kquota.dev/v1alpha1
kind: Meter
metadata:
  name: cost
spec:
  weights:
    - {resource: requests.cpu, amount: "0.032"}
    - {resource: requests.memory, per: 1Gi, amount: "0.004"}
    - {resource: requests.nvidia.com/gpu, amount: "2.50"}
    # 0.10 for each GiB in a month, which has 730 hours.
    - {resource: requests.storage, per: 730Gi, amount: "0.10"}
    - {resource: services.loadbalancers, amount: "0.025"}
